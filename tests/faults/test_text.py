"""Names and values that look like markup, commands, formulas or SQL stay text, end to end."""

import csv
import io
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from harness import (
    FORMATS,
    csv_rows,
    names_in,
    run,
    stored,
    tilewise,
    write_json,
    write_script,
    write_spec,
)

TEXTS = [
    "<script>alert(1)</script>",
    '"><script x="',
    "$(touch hit) `touch hit`",
    "=SUM(A1)",
    "it's'); DROP TABLE measurements; --",
    "&amp; {0} %s ??/",
]
# Every fault at once, for a name.
NAME = """=<script>"' $(touch hit)"""


@pytest.fixture(autouse=True)
def no_command_was_run(own_home, tmp_path):
    yield
    assert not list(tmp_path.rglob("hit"))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text = ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        assert tag != "script"
        assert all(key.replace("-", "").isalnum() and key != "touch" for key, _ in attributes)
        self.text += "".join(value for key, value in attributes if key == "aria-label")

    def handle_data(self, data):
        self.text += data


def assert_page_shows(path, texts):
    page = Page(path)
    assert [text for text in texts if text not in page.text] == []


def assert_csv_shows(content, texts):
    """A spreadsheet hides the apostrophe that keeps a cell from being a formula."""
    rows = list(csv.reader(io.StringIO(content)))
    assert len({len(row) for row in rows}) == 1
    cells = {cell for row in rows for cell in row}
    assert [cell for cell in cells if cell.lstrip().startswith(("=", "@"))] == []
    assert set(texts) <= {cell.removeprefix("'") for cell in cells}


@pytest.mark.parametrize(
    "command",
    [
        {"Run": "./note.sh {x}"},
        {"Run": './note.sh "{x}"'},
        {"Run": "./note.sh '{x}'"},
        {"Run": ["./note.sh", "{x}"]},
        {"Run": "./note.sh", "Parameters": "positional"},
        {"Run": './note.sh "$x"', "Parameters": "environment"},
        {"Build": "./note.sh {x}", "Run": './note.sh "$Y"', "Environment": {"Y": "{x}"}},
    ],
)
def test_a_command_gets_each_value_as_one_word(command):
    write_script("note.sh", r'test $# = 1 && printf "%s\n" "$1" >> seen')
    tilewise("tune", write_spec(command, x=TEXTS), "--retime", 0)
    assert set(Path("seen").read_text().splitlines()) == set(TEXTS)


def test_a_searchs_outputs():
    command = {
        "Name": NAME + "kernel",
        "Run": write_script("run.sh", r'test "$2" = 1 || { echo "$1" >&2; exit 1; }; echo ${#1}'),
        "Parameters": "positional",
        "Metrics": {NAME + "metric": "([0-9]+)"},
    }
    spec = write_spec(command, **{NAME: TEXTS, "works": [0, 1]})
    outputs = ("--report", "page.html", "--output", "all.csv", "--winner", "best.json")
    objectives = ("--objective", f"min:{NAME}metric", "--objective", "time")
    tilewise("tune", spec, "--retime", 1, "--store", "db", *objectives, *outputs)
    texts = [NAME, NAME + "kernel", NAME + "metric", *TEXTS]

    assert_page_shows("page.html", texts)
    assert_csv_shows(Path("all.csv").read_text(), texts)
    assert json.loads(Path("best.json").read_text())["best"]["configuration"][NAME] == "=SUM(A1)"
    assert {json.loads(row[2])[NAME] for row in stored("db")} == set(TEXTS)

    export = ("export", "--store", "db", "--format", "csv")
    assert_csv_shows(tilewise(*export, "--kernel", NAME + "kernel").stdout, texts)
    assert_csv_shows(tilewise(*export, "--list").stdout, [NAME + "kernel"])
    for option in ("--kernel", "--device"):
        assert "no such results" in tilewise(*export, option, "' OR ''='", status=2).stderr
    tilewise("export", "--store", "db", "--output", NAME + ".json")
    imported = tilewise("import", NAME + ".json", "--store", NAME + ".db", "--format", "csv")
    assert_csv_shows(imported.stdout, [NAME + ".json"])
    assert stored(NAME + ".db") == stored("db")


def test_a_winners_header_compiles_to_its_values():
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    bare = ["vector<float>", "=SUM(A1)", "<script>"]
    quoted = [NAME, TEXTS[2], *TEXTS[4:], "a\n#error", "a\\", "/* a", "a ##", 'R"(', "\x01"]
    # These names would all be one macro.
    names = ["p" + letter for letter in "_-<>\"'$=\n()/*"]
    values = dict(zip(names, bare + quoted, strict=True))
    command = {"Name": "*/\n#error ??/", "Run": "true", "Parameters": "positional"}
    spec = write_spec(command, **{name: [value] for name, value in values.items()})
    tilewise("tune", spec, "--retime", 0, "--winner", "best.h")

    macros = ["p" + "_" * (1 + i) for i in range(len(names))]
    strings = [f"TEXT({macro})" for macro in macros[: len(bare)]] + macros[len(bare) :]
    Path("main.c").write_text(f"""#include <stdio.h>
        #include "best.h"
        #define SPELL(tokens) #tokens
        #define TEXT(macro) SPELL(macro)
        int main(void) {{ fputs({' "|" '.join(strings)}, stdout); }}""")
    run("cc", "-std=c11", "-Wall", "-Werror", "main.c", "-o", "main")
    assert run("./main").stdout.split("|") == bare + quoted


def write_study(style):
    """The response grows with the level's length and both numbers, and is a little noisy."""
    second = {"double-dash": '"$2" "$4" "$6"', "positional": '"$1" "$2" "$3"'}.get(style)
    body = rf"""for out; do :; done
        set -- {second or '"$WORD" "$A" "$B"'}
        printf '%s\n' "$1" >> seen
        y=$(awk "BEGIN {{ print ${{#1}} + $2 * $3 + $(wc -l < seen) % 3 }}")
        printf '{{%s: %s, "z": %s}}' "$(cat response)" $y ${{#1}} > "$out"
        """
    Path("response").write_text(json.dumps(NAME + "y"))
    about = {"unit": NAME + "unit", "description": NAME}
    word, a, b = ("word", "a", "b") if style == "env" else (NAME + end for end in "wab")
    study = {
        "metadata": {"name": NAME + "study", "description": NAME},
        "factors": [
            {"name": word, "levels": TEXTS},
            {"name": a, "type": "continuous", "levels": [1, 2], **about},
            {"name": b, "type": "continuous", "levels": [1, 3], **about},
        ],
        "fixed_factors": {NAME + "fixed": NAME},
        "responses": [{"name": NAME + "y", **about}, {"name": "z"}],
        "runner": {"arg_style": style},
        "settings": {"test_script": write_script(NAME + ".sh", body), "out_directory": NAME},
    }
    return "--config", write_json("study.json", study)


@pytest.mark.parametrize("style", ["double-dash", "positional", "env"])
def test_a_generated_script_passes_each_level_as_it_is(style):
    tilewise("doe", "generate", *write_study(style), "--output", "all.sh")
    run("./all.sh")
    assert sorted(Path("seen").read_text().splitlines()) == sorted(TEXTS * 4)
    assert len(list(Path(NAME).glob("run_*.json"))) == 24


def test_a_studys_outputs():
    study = write_study("positional")
    tilewise("doe", "run", *study, "--csv", "runs.csv")
    assert sorted(Path("seen").read_text().splitlines()) == sorted(TEXTS * 4)
    factors = [NAME + end for end in "wab"]
    assert_csv_shows(Path("runs.csv").read_text(), [*factors, NAME + "y", *TEXTS])

    tilewise("doe", "report", *study, "--output", "page.html")
    assert_page_shows("page.html", [*factors, *TEXTS, NAME + "y", NAME + "study", NAME + "unit"])
    analysis = tilewise("doe", "analyze", *study, "--format", "json", "--csv", "tables").stdout
    for table in names_in("tables"):
        assert_csv_shows(Path("tables", table).read_text(), [])
    assert_csv_shows(Path("tables/levels.csv").read_text(), [*factors, *TEXTS])
    assert_csv_shows(tilewise("doe", "optimize", *study, "--format", "csv").stdout, [])
    assert json.dumps(NAME + "y") in analysis

    effects = ("doe", "analyze", *study, "--format", "csv")
    from_table = tilewise(*effects, "--data", "runs.csv").stdout
    assert csv_rows(from_table) == csv_rows(tilewise(*effects).stdout)


def test_an_evaluations_outputs():
    shutil.copy(FORMATS / "timings.csv", NAME + ".csv")
    shutil.copy(FORMATS / "network-1.model", NAME + ".model")
    device = json.loads((FORMATS / "device-1.json").read_text())
    device.update(name=NAME + "name", product=NAME + "product")
    options = ("--model", NAME + ".model", "--device", write_json("device.json", device))
    done = tilewise("evaluate", NAME + ".csv", *options, "--report", "page.html", "--format", "csv")
    assert_csv_shows(done.stdout, [NAME + ".model"])
    assert_page_shows("page.html", [NAME + ".model"])


def test_emit_takes_no_text_into_its_code():
    for text in TEXTS:
        refused = tilewise("emit", "512x512x512", "--device", "h100", "--name", text, status=2)
        assert "expected letters, digits and underscores" in refused.stderr

    device = json.loads((FORMATS / "device-1.json").read_text())
    device.update(name="*/\n" + NAME, product="*/\n" + NAME)
    Path("problems.csv").write_text('name,m,n,k\n"*/\n$(touch hit)",512,512,512\n')
    options = ("--problems", "problems.csv", "--device", write_json("device.json", device))
    for form in ("source", "profiler"):
        assert "touch" not in tilewise("emit", *options, "--as", form).stdout
