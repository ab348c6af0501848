"""Faults in real processes: what was measured is kept, resuming completes it, and no process is left."""

import json
import signal
import subprocess
from pathlib import Path

import planted
import pytest
from helpers import kit_here, leftovers, start_kit, stored, wait_for, write
from pacing import Gate, budget_lasts

import kit
from kit.engine.workers.group import WorkerGroup

pytestmark = pytest.mark.heavy

STRAY = "import subprocess; subprocess.Popen(['sleep', '999'], start_new_session=True)"
HANGS = "import os; open(f\"{os.environ['HANGING']}/{os.getpid()}\", 'w').close()"
FAULTS = {
    "import": ("import no_such_module", "No module named"),
    "segfault": ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    "hang": (f"{STRAY}; {HANGS}; import time; time.sleep(999)", "No end after"),
    "exit": ("import sys; sys.exit(0)", "sys.exit(0)"),
    "hard exit": (f"{STRAY}; import os; os._exit(7)", "status 7"),
    "stdin": ("input()", "EOFError"),
    "flood": (f"print('x' * (2 << 20)); {HANGS}\n    while True: print('x' * 9999)", "No end after"),
}


@pytest.fixture
def only_hangs_time_out(tmp_path_factory, monkeypatch):
    """However short the timeout, it waits for every rank that has not come to `HANGS`."""
    marks, check = tmp_path_factory.mktemp("hanging"), WorkerGroup._check
    monkeypatch.setenv("HANGING", str(marks))

    def patient(group, ranks, phase, overdue):
        all_hang = all((marks / str(group.processes[rank].pid)).exists() for rank in ranks)
        check(group, ranks, phase, overdue and all_hang)

    monkeypatch.setattr(WorkerGroup, "_check", patient)


@pytest.fixture
def gate():
    gate = Gate("out")
    yield gate
    gate.open()


def no_process_is_left():
    return wait_for(lambda: not leftovers())


def verdicts():
    return [comparison["verdict"] for comparison in stored()["comparisons"]]


def test_each_fault_stays_with_its_side(house, only_hangs_time_out):
    for number, (code, _) in enumerate(FAULTS.values()):
        planted.wheel(house, f"3.{number}", f"def run():\n    {code}")
    sides = [f"toy==3.{number}" for number in range(len(FAULTS))]
    flags = ["--timeout", 0.3, "--no-explain", "--out", "out", "--check"]
    done = kit_here("compare", "slow.py", "toy==1.0", *sides, "toy==2.0", *flags)
    assert done.returncode == 3
    *failed, last = stored()["comparisons"]
    for found, (_, cause) in zip(failed, FAULTS.values(), strict=True):
        assert (found["verdict"], found["failure"]["side"]) == ("failed", "candidate")
        assert cause in found["failure"]["cause"]
    assert "in run" in failed[2]["failure"]["log"]
    assert last["verdict"] == "regressed"
    assert Path("out/report.html").stat().st_size < 1 << 20
    assert no_process_is_left()


def test_a_side_tidies_up_when_its_rival_fails():
    def holding(fails=False):
        import atexit
        import os
        import tempfile

        if fails:
            raise ValueError("refused")
        atexit.register(os.rmdir, tempfile.mkdtemp(dir=".", prefix=".held"))
        return list

    # Whichever side is set up first, one of the two runs has a sound worker waiting when the other fails.
    failing = kit.Side("host", "failing", {"fails": True})
    for sides in (["host", failing], [failing, "host"]):
        assert kit.compare(holding, *sides, explain=False).verdict == "failed"
    assert not list(Path().glob(".held*"))


def test_out_of_memory_is_a_regression_only_on_the_candidate(house):
    planted.wheel(house, "3.0", "def run():\n    return bytearray(1 << 60)")
    [found] = kit.compare("slow.py", "toy==1.0", "toy==3.0").main
    assert (found.verdict, found.ratio) == ("regressed", None)
    assert kit.compare("slow.py", "toy==3.0", "toy==1.0").verdict == "failed"
    assert kit.compare("slow.py", "toy==3.0", "toy==3.0").verdict == "failed"


def test_workers_that_do_not_fit_together_run_apart():
    script = write(
        "one.py",
        """
        import fcntl
        room = open("room", "w")
        try:
            fcntl.flock(room, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise MemoryError from None
        work = list
        """,
    )
    [found] = kit.compare(script, "host", "host", budget=0.01).main
    assert (found.failure, found.method) == (None, "solo")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("os.abort()", "Rank 1: The worker was killed"), (f"{HANGS}; time.sleep(999)", "Rank 1: No end")],
    ids=["abort", "hang"],
)
def test_one_rank_ends_the_rest(fault, cause, only_hangs_time_out):
    script = write("ranks.py", f"import time\ndef work():\n    import os\n    if os.environ['RANK'] == '1': {fault}")
    assert cause in kit.compare(script, "host", "host", ranks=2, timeout=0.3).main[0].failure.cause
    assert no_process_is_left()


def test_one_case_failing_costs_only_that_case():
    source = """
        def setup(n: int, slow=False):
            if n == 3:
                raise NotImplementedError("three is refused")
            return lambda: pause(0.02 if slow and n == 5 else 0.004)
    """
    nap = write("nap.py", planted.beside(source))
    cases = [{"n": n} for n in range(9)]
    sides = "host", kit.Side("host", "new", {"slow": True})
    with budget_lasts(30):
        result = kit.compare(nap, *sides, cases=cases, budget=25, margin="50%", explain=False)
    assert [each.case["n"] for each in result.main if each.verdict == "regressed"] == [5]
    assert [each.failure.cause for each in result.main if each.failure] == ["three is refused"]
    assert result.exit_status() == 0


@pytest.mark.parametrize(
    ("number", "verb"), [(signal.SIGKILL, "compare"), (signal.SIGINT, "compare"), (signal.SIGKILL, "bisect")]
)
def test_a_killed_run_carries_on(house, gate, number, verb):
    write("slow.py", f"import toy\n{STRAY}\n{gate.source}\ndef work():\n    return toy.run()")
    words = [verb, "slow.py", "toy==1.0", "toy==2.0", "--no-explain", "--out", "out"]
    run = start_kit(*words)
    wait_for(lambda: gate.is_reached() and any(p.status() == "stopped" for p in leftovers()))
    run.send_signal(number)
    run.wait()
    assert no_process_is_left()
    gate.open()
    before = stored()
    assert not before["complete"]
    assert "Partial" in kit_here("report", "out").stdout
    assert "Partial" in Path("out/report.html").read_text()
    assert kit_here(*words).returncode == 0
    kept = before["comparisons"][0]["pairs"]
    assert stored()["comparisons"][0]["pairs"][: len(kept)] == kept
    assert (stored()["complete"], verdicts()[0]) == (True, "regressed")


def test_a_folder_never_takes_another_run(house):
    words = ["compare", "slow.py", "toy==1.0", "toy==2.0", "--no-explain", "--budget", "0.1", "--out", "out"]
    assert kit_here(*words).returncode == 0
    before = stored()
    assert "different run" in kit_here(*words, "--threads", "1").stderr
    planted.wheel(house, "2.0", planted.FAST)
    assert "have changed" in kit_here(*words, "--budget", "9").stderr
    assert stored() == before
    Path("out/result.json").write_text(json.dumps(before | {"machine": before["machine"] | {"identity": "other"}}))
    assert "another machine" in kit_here(*words).stderr


def test_a_full_disk_keeps_what_was_saved(house, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["sh", "-c", f"mount -t tmpfs -o size=1m none '{disk}'"], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        gate = Gate("disk/out")
        write("slow.py", planted.WORKLOAD + gate.source)
        words = ["compare", "slow.py", "toy==1.0", "toy==2.0", "--no-explain", "--out", "disk/out"]
        run = start_kit(*words)
        wait_for(gate.is_reached)
        subprocess.run("head -c 2M /dev/zero > disk/filler", shell=True, capture_output=True)
        gate.open()
        assert run.wait() == 3
        assert stored("disk/out")["comparisons"][0]["pairs"]
        (disk / "filler").unlink()
        assert kit_here(*words).returncode == 0
        assert stored("disk/out")["complete"]
    finally:
        subprocess.run(["umount", "-l", disk], check=True)
