"""Runs the manual's examples. A block under `<!-- needs a GPU -->` or the like is only compiled."""

import doctest
import importlib
import os
import re
import subprocess
import sys

import pytest

from tests.documents import PAGES, ROOT, examples


@pytest.mark.filterwarnings("error::codas_gpu.ParameterWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name
)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code, need in examples(page):
        if need is None:
            exec(code, names)


def test_the_commands_of_the_manual_run(tmp_path):
    page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S))
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    for name in "labels", "scores", "run", "current":
        assert len((tmp_path / f"{name}.csv").read_text().splitlines()) == 1 + 2300


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for path in sorted(ROOT.glob("codas_gpu/**/*.py"))
        if b" >>> " in path.read_bytes()
    ],
)
def test_the_examples_of_a_module_give_what_they_show(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed
