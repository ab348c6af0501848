import sys
from pathlib import Path

import planted
import psutil
import pytest
from helpers import command, kit_here, write

import kit

DELAY = "float(os.environ['DELAY'])"
SIDES = ("DELAY=0.005", "DELAY=0.015")


def only(result):
    [comparison] = result.main
    return comparison


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["slow.py", "toy==1.0", "toy==1.5"], "toy has no release 1.5. The nearest are 1.1 and 2.0."),
        (["slow.py", "toy==1.0", "toy=2.0"], "Write toy==2.0"),
        (["slow.py", "toy==1.0", "2.0"], "version with no package"),
        (["slow.py", "toy==1.0", "./none.whl"], "no file or folder"),
        (["none.py", "host", "host"], "Cannot read none.py"),
        (["slow.py", "host", "host", "--metric", "speed"], "--metric cannot be 'speed'"),
        (["slow.py", "host", "host", "--margin", "0.5"], "It could mean 0.5% or 50%"),
        (["slow.py", "host", "host", "--margin", "1"], "It could mean 1% or 100%"),
        (["slow.py", "host", "host", "--budjet", "3"], "Did you mean --budget?"),
        (["slow.py", "host", "host", "--device", "mps" if sys.platform == "linux" else "cuda"], "has none"),
        (["slow.py", "host", "host", "-p", "n", "1"], "no setup()"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(house, words, message):
    done = kit_here("compare", *words, "--out", "out")
    assert done.returncode == 2, done.stderr
    assert message in done.stderr, done.stderr
    assert not Path("out").exists()


def test_import_and_help_load_nothing_heavy():
    code = "import sys, kit, kit.cli; print({'pydantic', 'numpy', 'matplotlib', 'IPython', 'rich'} & set(sys.modules))"
    assert command("python", "-c", code).stdout.strip() == "set()"


@pytest.mark.heavy
def test_a_function_with_parameters_per_side():
    def nap(seconds: float, repeats=1):
        import time

        return lambda: time.sleep(seconds * repeats)

    sides = kit.Side("host", "short"), kit.Side("host", "long", {"repeats": "4"})
    found = only(kit.compare(nap, *sides, params={"seconds": "0.005"}, explain=False))
    assert (found.verdict, found.candidate, found.case, found.method) == (
        "regressed",
        "long",
        {"seconds": 0.005},
        "apart",
    )


def test_a_function_may_not_use_globals():
    def leaky():
        return lambda: Path(DELAY)

    with pytest.raises(kit.InputError, match="uses DELAY, Path from outside"):
        kit.compare(leaky, "host", "host")


@pytest.mark.heavy
def test_a_call_that_cannot_be_repeated():
    script = write("pop.py", planted.beside(f"import os\nleft = [{DELAY}]\ndef work():\n    pause(5 * left.pop())"))
    assert "`once=True`" in only(kit.compare(script, *SIDES)).failure.advice
    assert only(kit.compare(script, *SIDES, once=True, explain=False)).verdict == "regressed"


@pytest.mark.heavy
def test_a_workload_may_do_what_programs_do():
    write("job/data.txt", "42")
    write("job/outputs.py", "import os\nSEEN = os.environ['EARLY']")
    script = write(
        "job/run.py",
        """
        import os
        os.environ["EARLY"] = "yes"
        import multiprocessing
        import outputs

        def double(n):
            return 2 * n

        def work():
            print("noise")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert (pool.apply(double, [int(open("data.txt").read())]), outputs.SEEN) == (84, "yes")
            return 1
        """,
    )
    found = only(kit.compare(script, "host", "host", budget=0.5))
    assert (found.failure, found.outputs) == (None, "same")


@pytest.mark.heavy
def test_imports_that_start_a_thread_are_not_forked():
    write("eager.py", "import threading, time\nthreading.Thread(target=time.sleep, args=[99], daemon=True).start()")
    found = only(kit.compare(write("w.py", "import eager\nwork = list"), "host", "host", budget=0.5))
    # Both start afresh. Whether they also take turns depends on how a pause affects the calls.
    assert found.method in ("fresh", "solo")


@pytest.mark.heavy
@pytest.mark.parametrize("in_child", [False, True])
def test_a_planted_allocation_is_measured(in_child):
    code = "import os, time; block = b'x' * (int(os.environ['MIB']) << 20); time.sleep(0.15)"
    call = f"subprocess.run([sys.executable, '-c', {code!r}])" if in_child else f"exec({code!r}, {{}})"
    script = write("big.py", f"import subprocess, sys\ndef work():\n    {call}")
    memory = only(kit.compare(script, "MIB=0", "MIB=200", metric="host_memory", once=True, explain=False)).deciding
    assert memory.verdict == "regressed"
    assert memory.candidate - memory.baseline == pytest.approx(200, rel=0.05)


@pytest.mark.heavy
def test_growth_is_reported_as_a_leak():
    script = write(
        "leak.py",
        "import os, time\nkept = []\ndef work():\n    time.sleep(0.01)\n    kept.append(b'x' * int(os.environ['N']))",
    )
    # Where growth is judged too, its verdict takes the warning's place if the budget reaches it.
    found = only(kit.compare(script, "N=0", "N=1048576", metric="time", budget=0.1, explain=False))
    leaks = [warning for warning in found.warnings if "leak" in warning]
    assert len(leaks) == 1
    assert "N=1048576 grows by 1" in leaks[0]


@pytest.mark.heavy
def test_a_childs_memory_counts_where_only_root_may_read_what_it_shares(monkeypatch):
    def refuse(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "memory_full_info", refuse)
    child = "import time; held = b'x' * (100 << 20); print(flush=True); time.sleep(60)"
    start = f"subprocess.Popen([sys.executable, '-c', {child!r}], stdout=-1).stdout.readline()"
    source = f"import subprocess, sys\n{start}\nwork = list"
    found = only(kit.compare(write("w.py", source), "host", "host", metric="cmem", budget=0.01))
    assert found.metrics["host_memory"].baseline > 100
    assert found.metrics["cmem"].baseline > 1


@pytest.mark.heavy
def test_compiler_caches_are_empty_in_every_pair():
    source = f"""
        import os, pathlib

        def work():
            cached = pathlib.Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "kernel")
            if not cached.exists():
                pause(10 * {DELAY})
                cached.parent.mkdir(parents=True)
                cached.touch()
    """
    script = write("compiles.py", planted.beside(source))
    found = only(kit.compare(script, *SIDES, metric="first_call", explain=False))
    assert found.verdict == "regressed"
    assert all(pair.candidate.first_call >= 0.15 for pair in found.pairs)


@pytest.mark.heavy
def test_a_sweep_keeps_what_its_first_pair_compiled():
    source = """
        import os, pathlib
        def setup(seconds):
            def work():
                cached = pathlib.Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], str(seconds))
                if not cached.exists():
                    pause(seconds)
                    cached.parent.mkdir(parents=True, exist_ok=True)
                    cached.touch()
                pause(float(os.environ["DELAY"]))
            return work
    """
    script = write("compiles.py", planted.beside(source))
    compiled, _ = kit.compare(script, *SIDES, cases=[{"seconds": 300}, {"seconds": 0}], explain=False).main
    assert compiled.verdict == "regressed"
    assert not compiled.pairs[-1].candidate.cold
    assert compiled.pairs[-1].candidate.first_call < 300


def test_a_shadowing_copy_is_never_measured(house):
    write("toy.py", planted.FAST)
    found = only(kit.compare("slow.py", "toy==1.0", "toy==2.0"))
    assert (found.verdict, found.failure.kind) == ("failed", "mismatch")
    assert {metric.verdict for metric in found.metrics.values()} == {"failed"}


def test_sides_that_resolve_alike_are_flagged(house):
    assert "same packages" in only(kit.compare("slow.py", "toy==1.1", "toy<2", budget=0.5)).warnings[0]


@pytest.mark.heavy
def test_ranks_form_a_group_and_the_slowest_is_the_time():
    source = f"""
        import os
        assert os.environ["WORLD_SIZE"] == "3" and os.environ["MASTER_PORT"]

        def work():
            pause(4 * {DELAY} if os.environ["RANK"] == "2" else 0.002)
    """
    script = write("ranked.py", planted.beside(source))
    found = only(kit.compare(script, *SIDES, ranks=3, explain=False))
    sample = found.pairs[0].candidate
    assert (found.verdict, sample.rank_times.index(max(sample.rank_times))) == ("regressed", 2)
    assert sample.typical >= 0.06


@pytest.mark.heavy
def test_a_ddp_step_over_gloo():
    def ddp_step():
        import torch

        # DDP would import this in every rank, where the fork server can do it once.
        import torch._dynamo

        torch.distributed.init_process_group("gloo")
        net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))

        def step():
            net(torch.ones(2, 8)).sum().backward()
            return torch.distributed.get_world_size()

        return step

    found = only(kit.compare(ddp_step, "host", "host", ranks=2, threads=1, budget=0.01, explain=False))
    assert (found.failure, found.outputs, len(found.pairs[0].baseline.rank_times)) == (None, "same", 2)


def test_the_sides_take_turns_to_start(house):
    log = Path("starts.txt").absolute()
    source = f"import os\n\ndef setup():\n    open({str(log)!r}, 'a').write(os.environ['SIDE'])\n    return list\n"
    write("starts.py", source)
    found = only(kit.compare("starts.py", "SIDE=a", "SIDE=b", margin="900%", explain=False, metric="time"))
    # A first pair can be given up, and the plain loops are logged too.
    firsts = log.read_text()[::2]
    assert "abab" in firsts
    assert abs(firsts.count("b") - len(found.pairs) / 2) <= 1
