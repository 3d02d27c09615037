"""The pages, headings, files and variables that the docs name exist."""

import re

from pages import FENCE, ROOT, in_prose, shell_commands


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for link in in_prose(r"\]\((?!https?:)([^)]+)\)"):
        file, _, anchor = link.text.partition("#")
        target = (ROOT / link.page).parent / file if file else ROOT / link.page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{link}: {link.text}")
    assert not broken


def test_named_files_exist():
    folders = "bench|cmake|devices|examples|fuzz|include|kernels|models|python|scripts|src|tests"
    missing = []
    for mention in in_prose("`([^`\n]+)`") + shell_commands():
        paths = re.findall(rf"(?<![\w/])(?:{folders})/[\w/.*-]*", mention.text)
        paths += [f"bench/{name}.cpp" for name in re.findall(r"\b(\w+)_bench\b", mention.text)]
        missing += [f"{mention}: {path}" for path in paths if not any(ROOT.glob(path))]
    assert not missing


def test_the_docs_name_the_variables_that_the_code_reads():
    def variables(pattern, *globs):
        files = [file for glob in globs for file in ROOT.glob(glob) if file.is_file()]
        return {name for file in files for name in re.findall(pattern, file.read_text())}

    documented = variables(r"\bTILEWISE_\w+", "README.md", "docs/*.md")
    read = variables(r'"(TILEWISE_[A-Z_]*[A-Z])"', "src/**/*pp", "python/**/*.py")
    assert read <= documented
    others = variables(
        r"\bTILEWISE_\w+",
        "scripts/*",
        "CMakeLists.txt",
        "src/*/CMakeLists.txt",
        "tests/**/*pp",
        "tests/**/*.py",
    )
    assert documented <= read | others


def test_the_layers_are_as_the_architecture_says():
    table = (ROOT / "docs/architecture.md").read_text().split("| Folder |")[1].split("\n\n")[0]
    layers = re.findall(r"^\| `(\w+)`", table, re.MULTILINE)
    assert sorted(layers) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    for place, layer in enumerate(layers):
        for file in ROOT.glob(f"src/{layer}/**/*pp"):
            used = set(re.findall(r'#include "(\w+)/.*\.hpp', file.read_text()))
            assert not used & set(layers[place + 1 :]), file
