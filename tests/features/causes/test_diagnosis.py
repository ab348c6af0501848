import os
import subprocess

import planted
import pytest
from helpers import write
from still_clock import SOURCE, release

import kit
from kit.envs import uv
from kit.envs.pythons import find

pytestmark = pytest.mark.usefixtures("few_restarts")


def explained(house, old, new, files=(None, None), **options):
    release(house, "7.0", old, files=files[0])
    release(house, "8.0", new, files=files[1])
    [found] = kit.compare("slow.py", "toy==7.0", "toy==8.0", proof=False, **options).main
    assert found.verdict == "regressed"
    return found


def test_a_built_in_is_charged_to_its_caller_and_cosmetic_changes_are_ignored(house):
    old = """
        DATA = [n * 7919 % 10007 for n in range(50000)]

        def smallest(data):
            return min(data)

        def run():
            return smallest(DATA)
    """
    new = old.replace("min(data)", "sorted(data)[0]").replace("run():", 'run() -> int:\n            "Doc."  # remark')
    found = explained(house, old, new)
    assert [suspect.name for suspect in found.suspects] == ["smallest"]
    assert found.suspects[0].diff.endswith("-    return min(data)\n+    return sorted(data)[0]")
    assert ("sorted", "smallest", "new") in [(s.name, s.where, s.mark) for s in found.explanation.hot_spots]


def test_code_that_moved_and_was_renamed(house):
    body = "from .clock import pause\ndef {}():\n    rounds = 1\n"
    body += "    for _ in range(rounds):\n        pause({})\n    return rounds"
    old = "from .a import wait\ndef run():\n    return wait()"
    new = "from .b import linger\ndef run():\n    return linger()"
    found = explained(house, old, new, ({"a.py": body.format("wait", 0.008)}, {"b.py": body.format("linger", 0.04)}))
    assert [(s.name, s.was) for s in found.suspects] == [("linger", "wait in toy/a.py")]


def test_the_caller_that_calls_more_is_ranked_above_its_callee(house):
    new = planted.FAST.replace("pause(0.004)", "for _ in range(6): pause(0.004)").replace(
        "+= seconds", "+= seconds + 0"
    )
    found = explained(house, planted.FAST, new)
    assert found.suspects[0].name == "run"
    assert ("pause", "called more") in [(spot.name, spot.mark) for spot in found.explanation.hot_spots]


def test_a_changed_constant_is_a_change(house):
    source = "from .clock import pause\nDELAY = {}\ndef run():\n    pause(DELAY)"
    assert "+DELAY = 0.04" in explained(house, source.format(0.008), source.format(0.04)).suspects[0].diff


def test_no_changed_python_is_said_plainly(house):
    source = "from .clock import pause\nd = float(open(__path__[0] + '/n').read())\ndef run():\n    pause(d)"
    found = explained(house, source, source, ({"n": "0.008"}, {"n": "0.04"}))
    assert found.suspects == []
    assert "no good suspect" in found.explanation.summary
    assert "toy (7.0 to 8.0)" in found.explanation.summary


def test_memory_is_explained_by_allocation(house):
    source = "def table():\n    return b'x' * ({} << 20)\ndef run():\n    return len(table())"
    found = explained(house, source.format(1), source.format(100), metric="host_memory")
    assert (found.suspects[0].name, found.explanation.unit) == ("table", "MiB")
    assert (found.outputs, found.outputs_detail) == ("different", "output was 1048576, and is 104857600.")


def test_backward_work_is_charged_to_the_forward_code(house):
    source = """
        import time
        import torch
        from .clock import pause

        def wait(seconds):
            pause(seconds)
            if torch.autograd._profiler_enabled():
                # It has a clock of its own.
                time.sleep(seconds)

        class Op(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x, delay: setattr(ctx, "delay", delay) or x + 1)
            backward = staticmethod(lambda ctx, grad: (wait(ctx.delay) or grad, None))

        def layer(x):
            return Op.apply(x, {})

        def run():
            layer(torch.ones(3, requires_grad=True)).sum().backward()
    """
    found = explained(house, source.format(0.01), source.format(1), requirements="torch", device="cpu")
    assert found.suspects[0].name == "layer"
    assert "OpBackward" in [spot.name for spot in found.explanation.hot_spots if spot.kind == "operator"]


def test_a_failed_explanation_keeps_the_verdict(house):
    write(
        "slow.py", "import os, sys, toy\ndef work():\n    toy.run()\n    if sys.getswitchinterval() < 0.001: os.abort()"
    )
    assert "could not be profiled" in explained(house, planted.FAST, planted.SLOW).explanation.summary


@pytest.mark.heavy
@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts native threads")
@pytest.mark.parametrize(("cost", "is_cause"), [("threads if threads > cap else 1", True), ("6", False)])
def test_oversubscription_is_named_only_if_a_cap_removes_the_slowdown(cost, is_cause):
    write("clock.py", SOURCE)
    script = write(
        "pool.py",
        f"""
        import os, threading, time
        from clock import pause
        cap = len(os.sched_getaffinity(0))
        threads = int(os.environ.get("OMP_NUM_THREADS", cap + 5))
        for _ in range(threads - 1):
            threading.Thread(target=time.sleep, args=[99], daemon=True).start()

        def work():
            pause(0.01 * ({cost}) if "NEW" in os.environ else 0.01)
        """,
    )
    result = kit.compare(script, "host", "NEW=1", ranks=2)
    assert result.main[0].oversubscription.is_cause is is_cause
    assert ("Set OMP_NUM_THREADS=" in str(result)) is is_cause


def test_a_profile_works_on_the_oldest_python(house):
    try:
        find("3.9")
    except (uv.InstallError, subprocess.SubprocessError):
        pytest.skip("Python 3.9 is not installed and cannot be fetched")
    result = kit.compare("slow.py", "toy==1.0 python==3.9", "toy==2.0 python==3.9", proof=False)
    assert result.main[0].suspects[0].name == "run"
