"""The Python examples in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(
    r"^(?:<!-- needs (?P<need>[^\n]+) -->\n)?```python\n(?P<code>.*?)^```", re.M | re.S
)


def examples(page):
    """Each block, compiled with its own line numbers, and what a comment above says it needs."""
    text = page.read_text(encoding="utf-8")
    for block in _BLOCK.finditer(text):
        above = "\n" * text.count("\n", 0, block.start("code"))
        yield compile(above + block["code"], page, "exec"), block["need"]
