"""What ordinary scripts do, and what it must not do to a verdict."""

import ast
import gc
import os
import runpy
import socket
import sys
from pathlib import Path

import planted
import pytest
from helpers import command, write
from pacing import budget_lasts

import kit
from kit.engine.scheduler import Scheduler
from kit.inputs import workloads
from kit.inputs.forms import form_of

SIDES = ("DELAY=0.005", "DELAY=0.02")
GUARD = "if __name__ == '__main__':\n    "


def measured(source, *sides, **options):
    [comparison] = kit.compare(write("w.py", source), *(sides or SIDES), explain=False, out="out", **options).main
    return comparison


@pytest.mark.parametrize(
    ("source", "form"),
    [
        (f"def setup():\n    return [1]\n{GUARD}print(sum(setup()))", "script"),
        (f"def setup():\n    return lambda: 1\n{GUARD}timeit(setup())", "setup"),
        (f"def setup():\n    return net.step\n{GUARD}step = setup(); step()", "setup"),
        (f"def work():\n    return sum(data)\n{GUARD}data = [1]; work()", "script"),
        (f"def work():\n    n = 1\n    return n\n{GUARD}n = work()", "work"),
        ("async def work():\n    pass\nasyncio.run(work())", "script"),
    ],
)
def test_forms(source, form):
    assert form_of(ast.parse(source)) == form


@pytest.mark.heavy
def test_work_that_has_not_run_is_refused():
    with pytest.raises(kit.InputError, match="work is async"):
        measured("import asyncio\nasync def work():\n    await asyncio.sleep(1)")
    assert "returned a generator" in measured("def work():\n    yield 1").failure.cause


@pytest.mark.heavy
def test_an_asynchronous_array_is_waited_for():
    library = """
        import time, types

        tree_util = types.SimpleNamespace(tree_leaves=lambda tree: [tree])

        class Array:
            queue_ends = 0

            def __init__(self, seconds):
                self.ready = Array.queue_ends = max(time.monotonic(), Array.queue_ends) + float(seconds)

            def block_until_ready(self):
                time.sleep(max(0, self.ready - time.monotonic()))

        block_until_ready = Array.block_until_ready
    """
    write("jax.py", library)
    assert measured("import jax, os\ndef work():\n    return jax.Array(os.environ['DELAY'])").verdict == "regressed"


@pytest.mark.heavy
@pytest.mark.parametrize("line", ["", "gc.set_threshold(123)"])
def test_the_collector_is_as_the_imports_left_it(line):
    write("tuning.py", f"import gc\nusual = gc.isenabled()\n{line}")
    expected = 123 if line else gc.get_threshold()[0]
    source = f"import gc, tuning\nassert tuning.usual and gc.get_threshold()[0] == {expected}\nwork = list"
    assert kit.compare(write("w.py", source), "host", "host", budget=0.01).main[0].failure is None


@pytest.mark.heavy
def test_a_call_that_keeps_its_result_is_judged_by_its_first_call():
    source = """
        import functools, os

        @functools.cache
        def once():
            pause(20 * float(os.environ["DELAY"]))

        def work():
            once()
            pause(0.002)
    """
    found = measured(planted.beside(source), margin="30%")
    assert (found.verdict, found.metric) == ("regressed", "first_call")


@pytest.mark.heavy
def test_a_header_that_extends_the_path():
    write("lib/helper.py", "work = list")
    header = "import sys\nfrom pathlib import Path\nsys.path.insert(0, str(Path(__file__).parent / 'lib'))\n"
    assert measured(header + "import helper\nwork = helper.work", budget=0.3).failure is None


@pytest.mark.heavy
def test_a_late_import_is_seeded():
    found = measured("print()\nimport numpy\ndata = numpy.random.rand(3)\nwork = data.copy", budget=0.3)
    assert found.outputs == "same"


@pytest.mark.heavy
def test_a_set_up_that_holds_a_port_runs_alone():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    found = measured(f"import socket\nheld = socket.create_server(('127.0.0.1', {port}))\nwork = list", budget=0.5)
    assert (found.failure, found.method) == (None, "solo")


def test_only_imported_neighbours_are_carried():
    files = {"__init__": "", "model": "from . import layers\nfrom .sub.deep import x", "layers": "", "secrets": ""}
    for name, source in (files | {"sub/__init__": "", "sub/deep": "from ..shared import y", "shared": ""}).items():
        write(f"app/{name}.py", source)
    carried = workloads.local_sources(Path.cwd(), "from app.model import Net")
    assert sorted(name[4:-3] for name in carried) == [
        "__init__",
        "layers",
        "model",
        "shared",
        "sub/__init__",
        "sub/deep",
    ]


@pytest.mark.heavy
def test_a_function_imports_its_neighbours():
    write("job/neighbour.py", "VALUE = 3")
    path = write("job/own.py", "def uses_neighbour():\n    import neighbour\n    return lambda: neighbour.VALUE")
    function = runpy.run_path(os.path.abspath(path))["uses_neighbour"]
    assert kit.compare(function, "host", "host", budget=0.3).main[0].outputs == "same"


def test_two_interpreters_never_measure_one_copy(house):
    for version in ("1.0", "2.0"):
        command("uv", "venv", "--python", sys.executable, f"env{version}")
        command("uv", "pip", "install", "--python", f"env{version}", house / f"toy-{version}-py3-none-any.whl")
    write("toy.py", planted.FAST)
    assert measured(planted.WORKLOAD, "env1.0/bin/python", "env2.0/bin/python").failure.kind == "mismatch"


def test_the_host_is_stripped_like_its_rival(house):
    source = "import importlib.util, yaml\ndef work():\n    return bool(importlib.util.find_spec('pandas'))"
    assert measured(source, "host", "host toy==1.0", budget=0.3).outputs == "same"


@pytest.mark.heavy
def test_each_pair_has_another_heap(monkeypatch):
    source = """
        import ctypes, os
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.c_void_p
        with open(f"places-{os.getppid()}", "a") as file:
            print([malloc(size) - malloc(64) for size in (3000, 20000)], file=file)
        work = list
    """
    monkeypatch.setattr(Scheduler, "_needs_new_fork_servers", lambda *_: False)
    with budget_lasts(3):
        measured(source, "A=1", "A=2", budget=8)
    layouts = max((path.read_text().splitlines() for path in Path().glob("places-*")), key=len)
    assert len(set(layouts)) > 1
