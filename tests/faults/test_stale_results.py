"""A search resumes from stored results only while they hold, and then at almost no cost."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest
from harness import (
    lines_of,
    run,
    search,
    start,
    tilewise,
    wait_until,
    winner,
    write_script,
    write_spec,
)

# Of ten configurations, a resumption runs 1, 6 and 10 again. So only a record of the files can
# tell that 3 has become the best.
X = range(1, 11)
OLD, NEW = "(100 * x)", "(x == 3 ? 1 : 100 * x)"
MAIN = """#include <stdio.h>
#include <stdlib.h>
%s
int main(int n, char** words) { int x = atoi(words[1]); printf("time: %%d\\n", %s); }
"""
BUILT = ["{dir}/a", "{x}"]


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def compile_to(program, cost):
    write("elsewhere/a.c", MAIN % ("", cost))
    run("cc", "elsewhere/a.c", "-o", program)


def system_header(cost):
    write("a.c", MAIN % ("#include <cost.h>", "COST"))
    write("inc/cost.h", f"#define COST {cost}")
    return {"Build": "cc -isystem inc a.c -o {dir}/a", "Run": BUILT}


def header_that_hides_another(cost):
    write("a.c", MAIN % ("#include <cost.h>", "COST"))
    write("last/cost.h", f"#define COST {OLD}")
    write("first/cost.h" if cost == NEW else "first/other.h", f"#define COST {cost}")
    return {"Build": "cc -isystem first -isystem last a.c -o {dir}/a", "Run": BUILT}


def file_added_to_a_wildcard(cost):
    write("a.c", MAIN % (f"__attribute__((weak)) int cost(int x) {{ return {OLD}; }}", "cost(x)"))
    if cost == NEW:
        write("b.c", f"int cost(int x) {{ return {cost}; }}")
    return {"Build": "cc *.c -o {dir}/a", "Run": BUILT}


def makefile(cost):
    write("a.c", MAIN % ("", "COST"))
    write("Makefile", f"a: a.c Makefile\n\tcc '-DCOST={cost}' a.c -o a\n")
    return {"Build": "make", "Run": ["./a", "{x}"]}


def program_behind_a_launcher(cost):
    compile_to("a", cost)
    return {"Run": ["env", "nice", "./a", "{x}"]}


def shared_library(cost):
    write("elsewhere/cost.c", f"int cost(int x) {{ return {cost}; }}")
    run("cc", "-shared", "-fPIC", "elsewhere/cost.c", "-o", "libcost.so")
    write("elsewhere/a.c", MAIN % ("int cost(int);", "cost(x)"))
    run("cc", "elsewhere/a.c", "./libcost.so", "-o", "a")
    return {"Run": ["./a", "{x}"]}


def data_file(cost):
    write("cost.txt", cost)
    return {"Run": "x={x}; echo time: $(( $(cat cost.txt) ))"}


def link_turned_elsewhere(cost):
    write(f"v{len(cost)}/cost.txt", cost)
    Path("current").unlink(missing_ok=True)
    Path("current").symlink_to(f"v{len(cost)}")
    return {"Run": "x={x}; echo time: $(( $(cat current/cost.txt) ))"}


def source_that_the_build_edits(cost):
    write("src/cost.sh", f"x=0\necho time: $(({cost}))\n")
    return {"Build": "sed -i 's/^x=.*/x={x}/' src/*", "Run": "sh src/*"}


def program_found_elsewhere(cost):
    Path(f"bin{len(cost)}").mkdir(exist_ok=True)
    write_script(f"bin{len(cost)}/bench", f"x=$1; echo time: $(({cost}))")
    os.environ["PATH"] = f"{Path.cwd()}/bin{len(cost)}:{os.environ['PATH']}"
    return {"Run": ["env", "bench", "{x}"]}


def variable_that_is_newly_set(cost):
    write("a.c", MAIN % ("", f'getenv("TUNED") ? {NEW} : {OLD}'))
    if cost == NEW:
        os.environ["TUNED"] = "1"
    return {"Build": "cc a.c -o {dir}/a", "Run": BUILT}


def variable_with_a_new_value(cost):
    os.environ["COST"] = cost
    return {"Run": "x={x}; echo time: $(($COST))"}


@pytest.mark.parametrize(
    "project",
    [
        system_header,
        header_that_hides_another,
        file_added_to_a_wildcard,
        makefile,
        program_behind_a_launcher,
        shared_library,
        data_file,
        link_turned_elsewhere,
        source_that_the_build_edits,
        program_found_elsewhere,
        variable_that_is_newly_set,
        variable_with_a_new_value,
    ],
)
@pytest.mark.usefixtures("tracing")
@mock.patch.dict(os.environ)
def test_an_edit_is_seen_and_no_edit_resumes(project):
    spec = write_spec(project(OLD), x=X)
    assert winner(spec) == {"x": 1}
    assert search(spec)["resumed"] == len(X)
    project(NEW)
    assert winner(spec) == {"x": 3}
    assert search(spec)["resumed"] == len(X)


# A log is no input, so it stands for what no file shows, such as a clock setting or a busy GPU.
UNSEEN_COST = "echo time: $(( $(cat cost.log) ))"


def counted(script):
    return write_spec({"Run": f"x={{x}}; echo $x >> calls; {script}"}, x=X)


def take_calls():
    calls = lines_of("calls")
    Path("calls").unlink()
    return list(map(int, calls))


def test_unchanged_work_costs_three_runs_and_an_undone_edit_no_more():
    write("cost.txt", OLD)
    spec = counted("echo time: $(( $(cat cost.txt) ))")
    search(spec)
    take_calls()
    assert winner(spec) == {"x": 1}
    assert take_calls() == [1, 6, 10]
    write("cost.txt", "(1000 - x)")
    assert winner(spec) == {"x": 10}
    write("cost.txt", OLD)
    take_calls()
    assert winner(spec) == {"x": 1}
    assert take_calls() == [1, 6, 10]


@pytest.mark.parametrize(("cost", "best"), [("(1000 - x)", 10), ("(x == 1 ? 103 : 100 + x)", 2)])
def test_a_change_that_no_file_shows_is_found_by_timing(cost, best):
    spec = counted(UNSEEN_COST)
    write("cost.log", "(100 + x)")
    assert winner(spec) == {"x": 1}
    write("cost.log", cost)
    assert winner(spec) == {"x": best}
    assert search(spec)["resumed"] == len(X)


def test_a_busy_hour_loses_no_results():
    spec = counted("test ! -s busy.log && echo time: $x")
    search(spec)
    write("busy.log", "1")
    assert "no configuration worked" in tilewise("tune", spec, status=1).stderr
    write("busy.log", "")
    assert search(spec)["resumed"] == len(X)


@pytest.mark.parametrize("busy", ["1", "1 2 3 4 5 6 7 8", "1 2 3 4 5 6 7 8 9"])
def test_a_passing_failure_is_not_kept(busy):
    spec = counted('case " $(cat busy.log) 10 " in *" $x "*) exit 1; esac; echo time: $x')
    write("busy.log", busy)
    tilewise("tune", spec, status=None)
    write("busy.log", "")
    result = search(spec)
    assert result["best"]["configuration"] == {"x": 1}
    assert result["failures"] == {"runtime_error": 1}


def test_a_lasting_failure_soon_costs_one_run():
    spec = counted("test $x -le 5 && echo time: $x")
    for _ in range(3):
        search(spec)
        calls = take_calls()
    assert len([x for x in calls if x > 5]) == 1


@pytest.mark.usefixtures("tracing")
@pytest.mark.parametrize("moment", [5, len(X) + 2], ids=["search", "leaders"])
def test_an_edit_during_a_search_spoils_neither_versions_results(moment):
    write("cost.txt", OLD)
    pause = f"if [ $(wc -l < calls) = {moment} ]; then read _ < gate; fi"
    spec = counted(f"{pause}; echo time: $(( $(cat cost.txt) ))")
    os.mkfifo("gate")
    tuner = start("tune", spec, "--winner", "best.json")
    assert wait_until(lambda: len(lines_of("calls")) == moment)
    write("cost.txt", NEW)
    write("gate", "\n")
    assert tuner.wait(60) == 0
    assert json.loads(Path("best.json").read_text())["best"]["configuration"] == {"x": 3}
    write("cost.txt", OLD)
    assert winner(spec) == {"x": 1}


def test_a_build_may_copy_the_folder_that_holds_the_store():
    write("project/a.sh", "echo time: $1")
    command = {"Build": "cp -r . {dir}/copy", "Run": "sh {dir}/copy/a.sh {x}"}
    spec = write_spec(command, "project/spec.json", x=X)
    search(spec, "--store", "project/results.db")
    assert search(spec, "--store", "project/results.db")["resumed"] == len(X)
    outputs = ("--report", "project/a.html", "--output", "project/a.csv", "--winner", "project/a.h")
    assert [winner(spec, *outputs), winner(spec, *outputs)] == [{"x": 1}] * 2


@pytest.mark.usefixtures("tracing")
def test_a_daemon_that_a_build_starts_can_still_open_files():
    write_script("daemon.sh", "read _ < gate; cat daemon.sh > copy")
    os.mkfifo("gate")
    begin = "(setsid sh -c 'touch up; ./daemon.sh' >/dev/null 2>&1 &); until [ -e up ]; do :; done"
    search(write_spec({"Build": begin, "Run": "echo time: {x}"}, x=[1]), "--retime", 0)
    write("gate", "\n")
    assert wait_until(lambda: lines_of("copy") == lines_of("daemon.sh"))


def test_results_made_afresh_replace_the_old_ones(monkeypatch):
    monkeypatch.setenv("TILEWISE_STORE", "own.db")
    spec = counted(UNSEEN_COST)
    write("cost.log", OLD)
    search(spec)
    write("cost.log", NEW)
    search(spec, "--fresh", "--budget", 2)
    assert winner(spec) == {"x": 3}
    tilewise("merge", "own.db", "--store", "merged.db")
    assert search(spec, "--store", "merged.db")["resumed"] == len(X)
    assert winner(spec, "--store", "merged.db") == {"x": 3}
