"""The verdict is that of a plain loop, or the headline says why it may not be."""

import itertools
import socket
import textwrap
import time

import planted
import pytest
from helpers import leftovers, wait_for, write
from pacing import PLENTY, budget_lasts

import kit
from kit.engine.pairs.activity import ActivityLog, stops_distort
from kit.worker.messages import Timings

HEAD = "import os, resource, time\nFACTOR = float(os.environ['FACTOR'])\n"
BURN = """
def burn(seconds):
    until = sum(resource.getrusage(resource.RUSAGE_THREAD)[:2]) + seconds
    while sum(resource.getrusage(resource.RUSAGE_THREAD)[:2]) < until:
        sum(range(20_000))
"""


def compare(source, factor=3, samples=PLENTY, **options):
    whole = HEAD + BURN + textwrap.dedent(source)
    write("w.py", planted.beside(whole) if "pause(" in source else whole)
    with budget_lasts(samples):
        return kit.compare("w.py", "FACTOR=1", f"FACTOR={factor}", explain=False, **{"budget": 20} | options)


def only(source, factor=3, **options):
    [comparison] = compare(source, factor, **options).main
    return comparison


def headline(result):
    return str(result).partition("\n")[0]


@pytest.mark.heavy
def test_a_prefetching_loader_gains_nothing_from_the_rivals_turn():
    source = """
        import queue, threading
        batches = queue.Queue(3)

        def load():
            while True:
                time.sleep(0.01 * FACTOR)
                batches.put(0)

        threading.Thread(target=load, daemon=True).start()

        def work():
            batches.get()
            time.sleep(0.01)
    """
    found = only(source, factor=2)
    assert (found.verdict, found.method, found.ratio) == ("regressed", "apart", pytest.approx(2, rel=0.1))


@pytest.mark.heavy
def test_a_full_queue_cannot_hide_a_slower_loader():
    source = """
        import queue, threading
        batches = queue.Queue(8)

        def load():
            while True:
                batches.put(time.sleep(0 if batches.unfinished_tasks < 8 else 0.11 * FACTOR))

        threading.Thread(target=load, daemon=True).start()
        work = lambda: (batches.get(), time.sleep(0.11))
    """
    found = only(source, factor=1.4, budget=12, samples=3, margin="20%")
    assert found.method == "apart"
    assert found.verdict != "unchanged"


@pytest.mark.heavy
def test_a_slow_warm_up_is_made_whole_in_every_pair():
    source = "delays = [0.3, 0.5, 1, 2]\nwork = lambda: pause(delays.pop() / 2 if delays else 0.005)"
    found = only(source, factor=1, budget=16, samples=2)
    assert len(found.pairs) > 1
    assert max(max(turn) for turn in found.pairs[1].candidate.turns) < 0.14


def test_a_helper_thread_is_noticed_though_the_main_one_never_waits():
    source = """
        import threading

        def poll():
            while True:
                time.sleep(0.002)

        threading.Thread(target=poll, daemon=True).start()
        work = lambda: burn(0.02)
    """
    assert "threads or processes" in only(source, budget=0.5, samples=1).why_apart


@pytest.mark.heavy
@pytest.mark.parametrize("wait", ["time.sleep", "burn"])
def test_a_connection_that_only_a_pause_expires(wait):
    source = f"""
        used = [time.monotonic()]

        def work():
            if time.monotonic() - used[0] > 0.009:
                {wait}(0.004 * FACTOR)
            {wait}(0.002)
            used[0] = time.monotonic()
    """
    found = only(source, margin="25%", budget=8, samples=5)
    assert found.method == "apart"
    assert found.verdict != "regressed"
    if wait == "time.sleep":
        # Computing takes as long as the other tests let it.
        assert found.metrics["time"].ratio == pytest.approx(1, rel=0.1)


@pytest.mark.heavy
def test_a_rate_limit_is_felt_and_the_run_ends():
    source = """
        allowed = [0]

        def work():
            time.sleep(max(0, allowed[0] - time.monotonic()))
            allowed[0] = time.monotonic() + 0.02 * FACTOR
    """
    found = only(source, factor=2)
    assert (found.verdict, found.ratio) == ("regressed", pytest.approx(2, rel=0.1))


@pytest.mark.heavy
def test_a_turn_ends_early_when_calls_become_far_slower():
    source = "calls = []\ndef work():\n    calls.append(0)\n    if len(calls) > 300: time.sleep(0.002)"
    assert max(pair.calls for pair in only(source, budget=2, samples=2).pairs) < 5000


@pytest.mark.heavy
@pytest.mark.parametrize("place", ["set-up", "imports"])
def test_each_side_reads_the_file_that_it_wrote(place):
    saving = "import os\nwith open('weights.bin', 'w') as file:\n    file.write(os.environ['FACTOR'])\n"
    write("saving.py", saving)
    work = "def work():\n    with open('weights.bin') as file:\n        pause(0.002 * float(file.read()))"
    write("w.py", planted.beside(("import saving\n" if place == "imports" else saving) + work))
    [found] = kit.compare("w.py", "FACTOR=1", "FACTOR=3", explain=False).main
    assert found.verdict == "regressed"
    assert "weights.bin" in found.why_apart


@pytest.mark.heavy
def test_a_file_that_only_the_first_side_makes_withholds_unchanged():
    source = "if not os.path.exists('index.bin'):\n    open('index.bin', 'w').close()\nwork = lambda: pause(0.002)"
    result = compare(source, budget=6, margin="50%")
    assert result.verdict == "inconclusive"
    assert "FACTOR=1 wrote index.bin" in headline(result)


@pytest.mark.heavy
def test_each_side_talks_to_the_server_that_it_started():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = f"""
        import os, socket, time
        if os.fork():
            raise SystemExit
        listener = socket.create_server(("127.0.0.1", {port}))
        print(flush=True)
        while True:
            with listener.accept()[0] as connection:
                time.sleep(0.004 * float(os.environ["FACTOR"]))
                connection.send(os.environ["FACTOR"].encode())
    """
    write("server.py", server)
    source = f"""
        import socket, subprocess, sys
        subprocess.Popen([sys.executable, "server.py"], start_new_session=True, stdout=-1).stdout.readline()

        def work():
            with socket.create_connection(("127.0.0.1", {port})) as connection:
                return {{"kit_note": connection.recv(1).decode()}}
    """
    found = only(source)
    assert found.verdict == "regressed"
    assert found.notes == {"baseline": "1", "candidate": "3"}
    assert wait_for(lambda: not leftovers())


@pytest.mark.heavy
def test_a_slowdown_under_some_hash_seeds_is_named(monkeypatch):
    # Random seeds would now and then all fall one way.
    seeds = itertools.count()
    monkeypatch.setattr("secrets.randbelow", lambda _: next(seeds))
    source = "slow = hash('backend') % 2\nwork = lambda: pause(0.002 * (FACTOR if slow else 1))"
    result = compare(source, budget=8, samples=8)
    assert "hash seed" in headline(result)
    assert result.verdict != "unchanged"


@pytest.mark.heavy
def test_hash_seeds_are_drawn_afresh():
    seeds = [[pair.hash_seed for pair in only("work = list", budget=1, samples=1).pairs] for _ in range(2)]
    assert seeds[0]
    assert not set(seeds[0]) & set(seeds[1])


@pytest.mark.heavy
def test_a_slower_first_call_regresses_though_later_ones_are_faster():
    source = """
        done = []

        def work():
            pause(0.006 if FACTOR == 1 else 0.001 if done else 0.1)
            done.append(True)
    """
    result = compare(source)
    assert result.verdict == "regressed"
    assert "slower on its first call" in headline(result)


@pytest.mark.heavy
def test_a_cache_outside_the_sides_folders_is_in_the_headline(tmp_path_factory):
    source = f"""
        cache = os.path.join({str(tmp_path_factory.mktemp("cache"))!r}, str(FACTOR))

        def work():
            if not os.path.exists(cache):
                pause(30 * FACTOR)
                open(cache, "w").close()
            pause(0.004)
    """
    assert "a cache on disk" in headline(compare(source, budget=12, samples=4))


@pytest.mark.heavy
def test_a_cliff_after_many_calls_regresses():
    source = "calls = []\ndef work():\n    calls.append(0)\n    pause(0.001 * (FACTOR if len(calls) > 500 else 1))"
    assert compare(source, factor=6, budget=40, margin="20%").verdict == "regressed"


@pytest.mark.heavy
def test_a_stall_on_every_twentieth_call_counts():
    source = (
        "calls = []\ndef work():\n    calls.append(0)\n    pause(0.2 if FACTOR > 1 and len(calls) % 20 == 0 else 0.01)"
    )
    found = only(source, budget=60)
    assert (found.verdict, found.deciding.basis) == ("regressed", "mean")


@pytest.mark.heavy
def test_a_lazy_result_gets_no_verdict():
    result = compare("work = lambda: map(time.sleep, [0.01 * FACTOR])", budget=2, samples=6)
    assert result.verdict == "inconclusive"
    assert "lazy map" in headline(result)


@pytest.mark.heavy
def test_later_calls_that_return_nothing_are_not_an_improvement():
    source = """
        done = []

        def work():
            if done and FACTOR > 1:
                return None
            done.append(True)
            pause(0.005)
            return [1, 2]
    """
    found = only(source)
    assert (found.verdict, found.withheld, found.outputs) == ("inconclusive", "improved", "different")


def test_state_that_changes_on_both_sides_is_no_difference():
    found = only(
        "calls = []\ndef work():\n    calls.append(pause(0.001 * FACTOR))\n    return len(calls)", budget=1, samples=3
    )
    assert (found.outputs, found.alerts) == ("same", [])


@pytest.mark.heavy
@pytest.mark.parametrize("output", ["items = []\nitems += [items, items]", "items = 'x' * 200_000_000"])
def test_an_awkward_output_is_compared_cheaply(output):
    began = time.process_time()
    assert only(f"{output}\nwork = lambda: items", budget=0.1, samples=1).outputs == "same"
    assert time.process_time() - began < 10


@pytest.mark.heavy
def test_slow_calls_that_compute_are_sliced():
    found = only("work = lambda: burn(0.1 * FACTOR)", factor=1.2, budget=12, samples=4)
    assert any(pair.sliced for pair in found.pairs)
    assert found.ratio == pytest.approx(1.2, rel=0.15)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "waiting",
    [
        # A share of the call's real length, which other programs can stretch.
        "time.sleep(0.08 * (time.time() - began))",
        "until = time.perf_counter() + 0.04\n    while time.perf_counter() < until: sum(range(99_000))",
    ],
)
def test_calls_that_wait_even_briefly_are_not_sliced(waiting):
    source = f"def work():\n    began = time.time()\n    burn(0.1)\n    {waiting}"
    assert not only(source, factor=1, budget=1, samples=1).pairs[0].sliced


def habits_after_stops(extra_seconds):
    found = ActivityLog()
    for _ in range(6):
        seconds = [0.001 + extra_seconds / 3, 0.001, 0.001, 0.001]
        turn = Timings(seconds, [], 12, 0, (0, 1), (1, 1, 0, 0), 1, 0, None, None)
        found.add([turn], was_stopped=True)
    return found


@pytest.mark.parametrize(
    ("extra_ms", "distorts"),
    [
        ((0.5, 0.9), False),
        ((1.8, 2.4), False),
        ((0, 2.4), True),
        ((2.4, 0), True),
        ((4, 4), True),
        ((-1.5, -1.5), True),
    ],
)
def test_a_stop_may_cost_a_little_if_it_costs_both_sides_alike(extra_ms, distorts):
    assert stops_distort([habits_after_stops(each / 1000) for each in extra_ms]) == distorts
