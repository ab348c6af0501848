"""What `%%kit` and the panel take from a kernel."""

import linecache
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import ipywidgets
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import kit
from kit.base import locks
from kit.model.comparison import Metric
from kit.notebook import controls
from kit.notebook.cells import WorkloadCells
from kit.notebook.magic import plan_cell
from kit.notebook.panel import _Watcher
from kit.pipeline.fix_trials import FixTrials


def kernel_after(source):
    linecache.cache["<cell>"] = (len(source), None, source.splitlines(keepends=True), "<cell>")
    names = {"__name__": "__main__"}
    exec(compile(source, "<cell>", "exec"), names)
    return names


def printed_elsewhere(cell, kernel):
    """Run the repeat command's files with plain Python."""
    plan, _ = plan_cell(cell, kernel, ["host", "host"])
    writing, _, last = plan.command.rpartition("\n")
    assert last.startswith("kit compare cell.py host host --lines ")
    return subprocess.check_output(["sh", "-c", f"{writing}\n{sys.executable} cell.py"], text=True).strip()


@pytest.mark.parametrize(
    ("earlier", "cell", "printed"),
    [
        ("n = 2", "if True:\n    def f(n): return n + 1\n    print(f(n))", "3"),
        ("n = 2", "print((lambda n: n + 1)(n), [n for n in range(n)])", "3 [0, 1]"),
        ("n = 2\ndef f(k):\n    g = lambda n: n\n    return g(n) + k", "print(f(1))", "3"),
        ("total = 1", "for i in range(3):\n    total = total + i\nprint(total)", "4"),
        ("total = 1", "total += 1\nprint(total)", "2"),
        ("n = 2", "if False:\n    n = 3\nprint(n)", "2"),
        ("f = iter([])", "for f in 'ab':\n    pass\nprint(f)", "b"),
        ("k = 3\nfs = [lambda x: x + k, lambda x: x * k]", "print([f(2) for f in fs])", "[5, 6]"),
        ("fs = [lambda i=i: i for i in range(2)]", "print([f() for f in fs])", "[0, 1]"),
        ("import functools\n@functools.cache\ndef f():\n    return 'EOF'\ng = f", "EOF = f()\nEOF\nprint(EOF)", "EOF"),
    ],
)
def test_an_ordinary_cell_gets_what_it_reads(earlier, cell, printed):
    assert printed_elsewhere(cell, kernel_after(earlier)) == printed


def test_a_variable_that_is_only_a_namesake_is_not_published():
    plan, _ = plan_cell("def f(n): return n\nfor x in 'a':\n    y = f(x)", {"n": 1, "x": 2, "y": 3}, ["host", "host"])
    assert not plan.steps[0].workload.neighbours


def test_a_closure_is_refused_for_what_it_is():
    with pytest.raises(kit.InputError, match="f has a function that uses k of the function that made it"):
        plan_cell("f(1)", kernel_after("f = (lambda k: lambda x: x + k)(2)"), ["host", "host"])


def test_an_array_is_read_from_the_working_folder_elsewhere():
    plan, [file] = plan_cell("print(keys.sum())", {"keys": np.arange(5)}, ["host", "host"])
    assert file.name in plan.notes[1]
    Path(file.name).write_bytes(file.read_bytes())
    file.unlink()
    script = f"{plan.command.rpartition(chr(10))[0]}\n{sys.executable} cell.py"
    assert subprocess.check_output(["sh", "-c", script], text=True) == "10\n"


@pytest.mark.parametrize(
    ("cell", "timed"),
    [
        ("a = [1]\nu = sorted(a)\nprint(len(u))", "line 3 of the cell: u = sorted(a)"),
        ("u = sorted([1])\nu", "line 2 of the cell: u = sorted([1])"),
        ("u = sorted([1])\nprint(sum(u))", "lines 2-3 of the cell: u = sorted([1]) ⏎ print(sum(u))"),
        ("import math\nprint(math.sqrt(2))", "line 3 of the cell: print(math.sqrt(2))"),
        ("a = [1]\na[::-1]", "line 3 of the cell: a[::-1]"),
    ],
)
def test_showing_a_value_is_not_timed_in_place_of_making_it(cell, timed):
    assert plan_cell(cell, {}, ["host", "host"])[0].notes == [f"Timed, {timed}"]


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"gone": "def step(): 2"}, "step of a cell that was deleted"),
        ({"below": "def step(): 2"}, "Another cell has replaced step"),
        ({"own": "1 / 0\ndef step(): 2"}, "ended in an error"),
    ],
)
def test_a_function_that_is_not_the_screens_is_refused(later, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell()
    monkeypatch.setattr(WorkloadCells, "_following", None)
    cells = WorkloadCells(shell)
    cells.first, screen = "start", {"start": "", "own": "def step(): 1", "run": "plan = lambda: step"}
    for name, text in screen.items():
        shell.run_cell(text, cell_id=name)
    cells.close()
    cells.match(screen)
    for name, text in later.items():
        shell.run_cell(text, cell_id=name)
    with pytest.raises(kit.InputError, match=message):
        cells.match(screen | {name: text for name, text in later.items() if name != "gone"})


def test_the_live_bars_are_of_one_comparison():
    bars = ipywidgets.HTML()
    watcher = _Watcher(ipywidgets.HTML(), bars)
    for ratio, pairs in [(5.0, 1), (5.0, 2), (5.0, 3), (1.0, 1), (1.0, 2)]:
        watcher.measured("", "", Metric(verdict="inconclusive", ratio=ratio, pairs=pairs))
    assert (bars.value.count("1.00×"), bars.value.count("5.0×")) == (2, 0)
    watcher.end("")


@pytest.mark.parametrize(("name", "choices"), [("model", ["tiny", "large"]), ("version", None), ("baseline", None)])
def test_a_box_with_choices_starts_empty_and_means_its_default(name, choices):
    box = controls.control(name, "large", choices)
    assert (box.value, box.placeholder, controls.value_of(box)) == ("", "large", "large")
    box.value = "tiny"
    assert controls.value_of(box) == "tiny"


def test_waiting_for_another_run_takes_none_of_a_proofs_time(monkeypatch):
    now, tries = [0.0], iter([False, False, True])
    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda _: now.append(now.pop() + 500))
    monkeypatch.setattr(locks, "time", clock)
    monkeypatch.setattr(locks, "_try_lock", lambda *_: next(tries))
    trials = object.__new__(FixTrials)
    trials.allowance, trials.began = 120, locks.own_time()
    with locks.machine():
        now[0] += 20
    assert (now, trials.left) == ([520], pytest.approx(100))
