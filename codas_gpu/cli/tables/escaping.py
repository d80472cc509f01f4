"""Keeps users' text from acting as a spreadsheet's formula or a terminal's escape."""

import re

# Tabs and line ends are text; the other control characters are commands to a terminal.
CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
FORMULA = r"^(?:\s*[=+@-]|[\t\r])"


def visible(text: str) -> str:
    r"""The text with its control characters spelled out, as in \x1b."""
    return re.sub(CONTROL, lambda found: f"\\x{ord(found[0]):02x}", text)
