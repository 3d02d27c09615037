"""Finds the code in the project's Markdown, and the examples in the command's --help."""

import functools
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
TILEWISE = Path(os.environ.get("TILEWISE_BUILD_DIR", ROOT / "build")).resolve() / "tilewise"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Snippet(NamedTuple):
    page: str
    line: int
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def _snippet(page, match, group):
    line = match.string.count("\n", 0, match.start(group)) + 1
    return Snippet(str(page.relative_to(ROOT)), line, match[group])


def blocks(language):
    return [
        _snippet(page, match, 2)
        for page in PAGES
        for match in FENCE.finditer(page.read_text())
        if match[1] == language
    ]


def block(page, language):
    return next(found.text for found in blocks(language) if found.page == page)


def in_prose(pattern):
    """The first group of each match outside the blocks."""
    return [
        _snippet(page, match, 1)
        for page in PAGES
        for match in re.finditer(
            pattern, FENCE.sub(lambda code: "\n" * code[0].count("\n"), page.read_text())
        )
    ]


def shell_commands():
    return [
        Snippet(page, line + text.count("\n", 0, match.start()), match[0])
        for page, line, text in blocks("sh")
        for match in re.finditer(r"(\\\n|.)+", text)
    ]


@functools.cache
def help_texts(*command):
    """Of this command and all below it, by their words."""
    text = subprocess.check_output([TILEWISE, *command, "--help"], text=True)
    texts = {command: text}
    listing = re.search(r"^Commands.*\n((  .*\n)+)", text, re.MULTILINE)
    for name in re.findall(r"^  ([\w-]+)", listing[1] if listing else "", re.MULTILINE):
        texts.update(help_texts(*command, name))
    return texts


def help_examples():
    return [
        Snippet("-".join(["help", *command]), number, line.strip())
        for command, text in help_texts().items()
        for number, line in enumerate(text.split("\nExamples:\n")[1].splitlines(), 1)
    ]
