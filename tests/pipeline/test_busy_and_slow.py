"""Runs on a machine that is in use, and of a side that is too slow to wait for."""

import planted
import pytest
from helpers import answer, stored, write

import kit
from kit.base import progress
from kit.engine import machine
from kit.engine.judge import load
from kit.engine.pairs import crowding, cutoffs
from kit.engine.workers.load_meter import LoadMeter

pytestmark = pytest.mark.heavy

THREADED = """
import os

def work():
    threads = int(os.environ.get("OMP_NUM_THREADS", 2))
    pause(0.004 * int(os.environ["COST"]) * (1 if threads == 1 else 1 + os.urandom(1)[0]))
"""


@pytest.fixture
def crowded(monkeypatch):
    """Another program has one of two cores, and every side runs as many threads as it may."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(machine, "load_now", lambda: 1.0)
    monkeypatch.setattr(load, "mean_load", lambda pairs: 1.0)
    monkeypatch.setattr(machine, "cores", lambda: [0, 1])
    monkeypatch.setattr(LoadMeter, "__init__", _with_two_threads(LoadMeter.__init__))


def _with_two_threads(plain):
    class Two(dict):
        def __getitem__(self, _):
            return 2

    def start(meter):
        plain(meter)
        meter.working_threads = Two()

    return start


def test_a_busy_machine_gets_fewer_threads_and_a_fix_is_measured_alike(crowded):
    result = kit.verify(write("w.py", planted.beside(THREADED)), "COST=1", "COST=3", "COST=1 FIXED=1", explain=False)
    bad, fix = result.main
    assert (bad.verdict, bad.ratio) == ("regressed", pytest.approx(3, rel=0.1))
    assert [(one.threads, one.threads_capped) for one in result.main] == [(1, True)] * 2
    assert fix.verdict == "inconclusive"
    assert "capped" in fix.doubts
    assert "limited to 1 thread" in str(result)


def test_a_slow_first_call_on_a_busy_machine_is_the_last_with_all_threads(crowded, monkeypatch, tmp_path):
    monkeypatch.setattr(crowding, "MIN_SECONDS", 0)
    monkeypatch.setattr(LoadMeter, "load", 1.0)
    log = tmp_path / "logs/calls"
    write(log, "")
    logging = f"    if threads > 1:\n        open({str(log)!r}, 'a').write('.')\n"
    result = kit.compare(write("w.py", planted.beside(THREADED + logging)), "COST=1", "COST=3", explain=False)
    assert (result.verdict, result.main[0].threads, log.read_text()) == ("regressed", 1, ".")


def test_all_threads_are_back_once_the_machine_is_quiet(crowded, monkeypatch):
    loads = iter([1.0, 0.0])
    monkeypatch.setattr(machine, "load_now", lambda: next(loads))
    workload = write("w.py", planted.beside("def work():\n    pause(4)\n"))
    [comparison] = kit.compare(workload, "A=1", "A=2", metric="first_call", margin="300%").main
    assert (comparison.threads, comparison.threads_capped, list(loads)) == (None, False, [])


def test_a_number_of_threads_that_the_user_gave_stays(crowded):
    result = kit.compare(write("w.py", planted.beside(THREADED)), "COST=1", "COST=1 A=1", threads=2, budget=0.1)
    assert (result.main[0].threads, result.main[0].threads_capped) == (2, False)


ENDLESS = """
    import time

    def run():
        time.sleep(0.002)
        while {is_endless}:
            time.sleep(0.01)
"""


def test_a_call_without_end_is_stopped_and_is_at_least_that_slow(house, monkeypatch):
    monkeypatch.setattr(cutoffs, "MIN_SECONDS", 0.5)
    planted.wheel(house, "7.0", ENDLESS.format(is_endless=False))
    planted.wheel(house, "8.0", ENDLESS.format(is_endless=True))
    result = kit.compare("slow.py", "toy==7.0", "toy==8.0", explain=False)
    [comparison] = result.main
    assert (comparison.verdict, comparison.deciding.at_least, comparison.outputs) == ("regressed", True, "unknown")
    assert "host_memory" not in comparison.metrics
    assert "at least" in str(result).partition("\n")[0]
    assert "at least" in answer(result, "How large")


DOWNLOADING = """
import os, socket, time

# It is open before the call begins, however late the worker gets a core.
server = socket.create_server(("127.0.0.1", 0))
connection = socket.create_connection(server.getsockname())

def work():
    time.sleep(float(os.environ["WAIT"]))
"""


def test_a_call_that_may_be_downloading_is_waited_for(monkeypatch):
    monkeypatch.setattr(cutoffs, "MIN_SECONDS", 0.2)
    result = kit.compare(write("w.py", DOWNLOADING), "WAIT=0", "WAIT=1", once=True, explain=False, budget=0.1)
    [pair] = result.main[0].pairs
    assert not pair.candidate.cut_off
    assert pair.candidate.first_call >= 1


def test_each_answer_is_stored_and_told_before_the_next_is_sought(house):
    events = []

    class Listener(progress.Observer):
        def answered(self, text):
            events.append((text, stored()["comparisons"][0]["verdict"]))

    with progress.observed_by(Listener()):
        kit.compare("slow.py", "toy==1.0", "toy==2.0", out="out", proof=False)
    assert events[0][0].startswith("regressed: toy 2.0 is")
    assert {verdict for _, verdict in events} == {"regressed"}
