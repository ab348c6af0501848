"""A flat script runs as written, and the stretches that it times are judged."""

import ast
import json
import pickle
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import planted
import pytest
from helpers import command, kit_command, stored, write

import kit
from kit.api import read_workload
from kit.engine.region_names import named
from kit.features.scripts import outlines
from kit.model.settings import Settings
from kit.report import standalone
from kit.worker.script import Script

pytestmark = pytest.mark.usefixtures("few_restarts")
SIDES = ("DELAY=0.005", "DELAY=0.03")


def run_here(source, lines="auto"):
    """Return each region's case with its number of samples, and the script's evidence."""
    workload = read_workload(write("w.py", source), Settings.of({"lines": lines}))
    plain_write, timeit = sys.stdout.write, __import__("timeit").Timer.timeit
    try:
        script = Script(ast.parse(workload.source), "w.py", outlines.outline(workload), types.ModuleType("script"))
        script.names["__name__"] = "__main__"
        script()
    finally:
        sys.stdout.write, __import__("timeit").Timer.timeit = plain_write, timeit
    spans = script.keeper.spans()
    regions = zip(named(spans, workload.source), spans, strict=True)
    return [(*region.case.values(), len(span.seconds)) for region, span in regions], script.evidence(spans)


HELPER = "import time\ndef clock(f):\n    t = time.time()\n    f()\n    print(time.time() - t)\n"
TIMER = """import time
class Timer:
    def __enter__(self):
        self.t = time.monotonic_ns()
    def __exit__(self, *_):
        print(time.monotonic_ns() - self.t)
"""
EVENT = """class Event:
    def record(self): pass
    def elapsed_time(self, end): return 1.0
"""


@pytest.mark.parametrize(
    ("source", "regions"),
    [
        ("import time\na = time.time()\nlist()\nlist()\nprint(time.time() - a)", [("3-4", 1)]),
        ("from time import process_time as c\na = c()\nlist()\nb = c()\nb - a", [("3", "CPU time", 1)]),
        ("from datetime import datetime as D\na = D.now()\nlist()\nprint(D.now() - a)", [("3", 1)]),
        # Nothing is subtracted, so both the statements and the neighbouring reads are taken.
        ("import time\nt = [time.time()]\nlist()\nt += [time.time()]", [("2", 1), ("3", 1, 1), ("4", 1), ("3", 2, 1)]),
        ("import time\nfor i in range(4):\n    a = time.time()\n    str(i)\n    print(i, time.time() - a)", [("4", 4)]),
        (
            "import time\nfor n in (1, 20):\n for _ in range(3):\n  a = time.time()\n  str(n)\n  time.time() - a",
            [("5", 1, 3), ("5", 20, 3)],
        ),
        (
            "import time\nfor e in range(2):\n    a = time.time()\n    bytes(10**e)\n    time.time() - a",
            [("4", 0, 1), ("4", 1, 1)],
        ),
        (
            "import time\nfor x in list(map(str, range(40))):\n  a = time.time()\n  len(x)\n  time.time() - a",
            [("4", 40)],
        ),
        (f"{HELPER}clock(list)\nclock(set)", [("6", 1), ("7", 1)]),
        (f"{HELPER}[clock(f) for f in (list, set)]", [("6", "list", 1), ("6", "set", 1)]),
        (f"{TIMER}with Timer():\n    list()\nwith Timer():\n    set()", [("7-8", 1), ("9-10", 1)]),
        (f"{EVENT}a, b = Event(), Event()\na.record()\nlist()\nb.record()\na.elapsed_time(b)", [("6", 1)]),
        ("import timeit\nprint(timeit.repeat('list()', number=3, repeat=2))", [("2", 2)]),
        ("import asyncio, time\na = time.time()\nawait asyncio.sleep(0)\nprint(time.time() - a)", [("3", 1)]),
        ("x = list()\n%timeit sorted(x)", [("2", 5)]),
        # With no clock, statements.
        ("import os\nN = 3\nx = list()\nfor _ in range(3):\n    set(x)", [("3", 1), ("4-5", 1)]),
        ("import os\nos.environ['A'] = '1'\nimport json", [("1-3", 1)]),
        ("import time\nrow = {'at': time.time()}\nprint(row)\nrow.copy", [("2", 1), ("3", 1), ("4", 1)]),
        (f"{HELPER}for _ in range(6000):\n    clock(list)\nclock(set)", [("7", 5000), ("8", 1)]),
        ("def main():\n    list()\n    set()\nif __name__ == '__main__':\n    main()", [("2", 1), ("3", 1)]),
        ("import json\nprint(json.__name__)", [("1", 1), ("2", 1)]),
    ],
)
def test_what_a_script_times(source, regions, monkeypatch):
    monkeypatch.setattr("kit.worker.timekeeping.MAX_REPEAT_SECONDS", 600)
    assert run_here(source)[0] == regions


@pytest.mark.parametrize("test", ["time.time() - start < limit", "time.time() < start + limit"])
def test_a_loop_to_a_deadline_is_judged_by_its_laps(test):
    source = f"import time; limit = 600\nstart = time.time()\nwhile {test}:\n    limit -= 100\n"
    source += "print(time.time() - start)"
    laps = max(run_here(source)[0], key=lambda region: region[-1])
    assert laps[0] == "3-4"
    assert laps[-1] > 1


def test_prints_and_results_are_evidence_and_timings_are_not():
    source = """
        import sys, time
        def report(name, seconds):
            print(name, seconds)
        print("starting", sys.version)
        a = time.time()
        total = sum(range(5))
        took = [time.time() - a]
        report("sum", took[0])
        print("total", total)
        print("done")
    """
    evidence = run_here(source)[1]
    assert evidence.printed["text"] == "total 10\ndone\n"
    assert evidence.variables == {"total": 10}


def test_a_reading_that_is_only_data_is_left_as_it_is():
    source = "import time, yaml\na = time.time()\ntext = yaml.safe_dump({'at': time.time()})\nprint(time.time() - a)"
    assert run_here(source)[0] == [("3", 1)]


@pytest.mark.heavy
def test_sides_that_stop_after_other_numbers_of_passes_do_not_differ():
    source = "import os, time\nend = time.time() + 0.3\nn = 0\nwhile time.time() < end:\n    n += 1\n"
    source += "    time.sleep(float(os.environ['DELAY']))\nprint(n)"
    result = kit.compare(write("w.py", source), *SIDES, lines="auto", explain=False)
    assert (result.verdict, result.main[0].outputs) == ("regressed", "unknown")


def test_a_reading_is_an_ordinary_value_elsewhere():
    source = "import time, datetime\na, d = time.time(), datetime.datetime.now()\nkept = a, d, time.time() - a"
    workload = read_workload(write("w.py", source), Settings.of({"lines": "auto"}))
    script = Script(ast.parse(source), "w.py", outlines.outline(workload), types.ModuleType("script"))
    script()
    del sys.stdout.write
    kept = pickle.loads(pickle.dumps(script.names["kept"]))
    assert [type(value).__module__ for value in kept] == ["builtins", "datetime", "builtins"]
    assert json.loads(json.dumps(script.names["a"])) == kept[0]
    assert pickle.loads(pickle.dumps(script.keeper))(len) is len


# The fake clock takes the place of perf_counter, which the kit then does not know as a clock.
SWEEP = """
    import time
    import toy

    toy.pause(0.1)
    for size in (0, 1):
        began = time.monotonic()
        found = toy.run() if size else toy.pause(0.01)
        print(size, time.monotonic() - began)
    print(found)
"""


def test_the_region_that_changed_leads_and_is_explained(house):
    done = kit_command("compare", write("sweep.py", SWEEP), "toy==1.0", "toy==2.0", "--out", "out")
    assert "slower than toy 1.0, on line 7 (size=1)." in done.stdout.splitlines()[0]
    steady, slow = kit.load("out").main
    assert (steady.case, slow.case) == ({"lines": "7", "size": 0}, {"lines": "7", "size": 1})
    assert steady.verdict != "regressed"
    assert slow.verdict == "regressed"
    assert slow.outputs == "same"
    assert steady.alpha == slow.alpha == 0.025
    assert (steady.explanation, slow.suspects[0].name) == (None, "run")


def test_a_script_that_is_timed_whole_cannot_hide_a_slower_region(house):
    script = write("sweep.py", SWEEP.replace("pause(0.1)", "pause(10)"))
    result = kit.compare(script, "toy==1.0", "toy==2.0", lines="all", margin="50%", explain=False)
    [whole] = result.comparisons
    assert whole.metrics["time"].verdict != "regressed"
    assert (whole.verdict, whole.metric) == ("regressed", "region_time")
    assert "line 7 (size=1) regressed" in str(result)


def test_a_search_and_a_fix_follow_the_slow_region(house):
    script = write("sweep.py", SWEEP)
    assert kit.bisect(script, "toy==1.0", "toy==2.0", lines="auto", explain=False).bisect.last_good == "1.1"
    fixed = kit.verify(
        script, "toy==1.0", "toy==2.0", "toy==1.1", lines="auto", explain=False, margin="30%", check=True
    ).main[-1]
    assert (fixed.case["size"], fixed.fix.status) == (1, "fixed")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("import os\nimport slow_module", "2"),
        ("import asyncio, os\nasync def main():\n    await asyncio.sleep(DELAY)\nasyncio.run(main())", "3"),
        ("import os, time\nfor n in (0, 1):\n    time.sleep(0.002 + n * DELAY)\nraise SystemExit(9)", "3"),
        ("import os, time\ndef run(n):\n    time.sleep(n * DELAY)\nlist(map(run, (0.1, 1, 1)))", "3"),
    ],
)
def test_lines_that_cannot_be_repeated_are_timed_in_place(source, lines):
    write("slow_module.py", "import os, time\ntime.sleep(float(os.environ['DELAY']))")
    script = write("w.py", source.replace("DELAY", "float(os.environ['DELAY'])"))
    result = kit.compare(script, "DELAY=0.005", "DELAY=0.1", lines=lines, explain=False)
    assert result.verdict == "regressed"
    assert result.main[-1].case["lines"] == lines
    assert result.main[-1].ratio > 2
    write("repro.py", standalone.script(result, result.main[-1], result.plan.steps[0]))
    printed = subprocess.run(["env", "DELAY=0.05", sys.executable, "repro.py"], capture_output=True, text=True).stdout
    assert max(float(line.split()[2]) for line in printed.splitlines() if line.startswith("line")) >= 50


def test_lines_that_are_never_reached_fail():
    [found] = kit.compare(write("w.py", "for n in []:\n    print(n)"), *SIDES, lines="2").main
    assert "without reaching lines 2" in found.failure.cause


@pytest.mark.heavy
def test_what_a_script_prints_can_differ():
    source = "import os, time\na = time.time()\ntime.sleep(0.01)\nprint(time.time() - a)\nprint(os.environ['DELAY'])"
    [found] = kit.compare(write("w.py", source), *SIDES, lines="auto", budget=0.5).main
    assert (found.outputs, found.outputs_detail) == ("different", "it printed '0.005', and prints '0.03'.")


def test_a_notebook_with_a_magic_is_a_workload(house):
    cells = [
        {"cell_type": "code", "source": text} for text in ("import toy\n!echo no > shell.txt", "%timeit toy.run()")
    ]
    result = kit.compare(write("n.ipynb", json.dumps({"cells": cells})), "toy==1.0", "toy==2.0", explain=False)
    assert result.verdict == "regressed"
    assert result.main[0].outputs == "same"
    assert not Path("shell.txt").exists()


def test_every_missing_import_is_found_at_once(house):
    planted.wheel(house, "1.0", "", name="extra")
    header = "# /// script\n# dependencies = ['extra']\n# ///\n"
    script = write("w.py", f"{header}import toy, extra, yaml, no_such_one, nor_this\nwork = toy.run")
    done = kit_command("compare", script, "toy==1.0", "toy==2.0", "--wheelhouse", house, "--out", "out")
    assert "No side has no_such_one and nor_this. Add --with PACKAGE --with PACKAGE" in done.stdout
    assert all({"extra", "pyyaml"} <= each["packages"].keys() for each in stored()["environments"].values())


def test_a_dependency_that_a_library_asks_for_is_added(house):
    asks = "try:\n    import yaml\nexcept ImportError:\n    raise ImportError('Please pip install PyYAML') from None\n"
    for version in ("3.0", "3.1"):
        planted.wheel(house, version, asks + textwrap.dedent(planted.FAST))
    result = kit.compare("slow.py", "toy==3.0", "toy==3.1", wheelhouse=house, budget=0.3)
    assert (result.main[0].failure, result.main[0].amendment.requirements) == (None, ["pyyaml"])


@pytest.mark.heavy
def test_an_old_release_gets_the_dependencies_of_its_day():
    """Flask 2.0 imports a name that Werkzeug 3 no longer has."""
    result = kit.compare(write("w.py", "import flask\nwork = list"), "flask==2.0.1", "flask==2.0.2", budget=0.3)
    assert (result.main[0].failure, result.main[0].amendment.as_of) == (None, "2021-10-04")
    assert "those of 2021-10-04" in result.notes[0]


@pytest.mark.heavy
def test_what_cannot_be_had_is_replaced():
    script = write(
        "w.py", "text = open('some-owner/data/a.txt').read()\nother = 'some-owner/data-2'\nwork = text.split"
    )
    assert "--replace some-owner/data/a.txt=PATH" in command("kit", "compare", script, *SIDES).stdout
    write("it's here/a.txt", "a b")
    result = kit.compare(script, *SIDES, replace={"some-owner/data": "it's here"}, budget=0.3)
    assert result.main[0].failure is None
    assert "'some-owner/data-2'" in result.plan.steps[0].workload.source
    assert "it's here stands in for some-owner/data" in str(result)
    with pytest.raises(kit.InputError, match=r"No string in the script has some-owner/dat\. Did you mean"):
        kit.plan(script, *SIDES, replace=["some-owner/dat=other"])


def test_lines_must_be_whole_statements():
    with pytest.raises(kit.InputError, match="not whole statements"):
        kit.plan(write("slow.py", planted.WORKLOAD), "host", "host", lines="1-3")
