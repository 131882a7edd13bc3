import re
import shlex
from pathlib import Path

import dspy
import pytest

from salf.cli.entry import build_parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
    for line in "".join(blocks(page, "(?:sh|bash)")).replace("\\\n", " ").splitlines():
        if command := re.match(r"(?:\./run )?salf ([^|>]*)", line):
            words = shlex.split(command[1], comments=True)
            build_parser(words[0]).parse_args(words)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = blocks(ROOT / "docs/optimizer.md", "python")
    try:
        exec(example, {})
    finally:
        dspy.configure(lm=None)
    assert re.search(r"^(fake|real) 0\.\d+", capsys.readouterr().out, re.M)
