"""How often the verdict is right, on workloads whose true ratio is known."""

import contextlib
import random
import shlex
import statistics
import subprocess
import sys
import time
import timeit
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kit
from benchmarks import peers
from benchmarks.fake_machine import sampled
from benchmarks.rows import KIT, Options, Row
from kit.model.comparison import Metric

# These bound the comparisons that stay undecided. Too small a budget costs the kit right verdicts.
BUDGET = 30
# Inside the margin it spares the kit wrong ones too, so that row speaks only for this budget.
INSIDE_BUDGET = 6
# A planted change gets a hundred comparisons, split between a quiet machine and a loaded one.
HALF = 50

LOOP = """
import itertools, os

ROUNDS = round({rounds} * float(os.environ["WORK"]))
STALLS = "STALLS" in os.environ
calls = itertools.count(1)

def work():
    total = 0
    for _ in itertools.repeat(None, ROUNDS * (21 if STALLS and next(calls) % 20 == 0 else 1)):
        total = (total * 3 + 1) % 251
    return total
"""
MATMUL = """
import os
import torch

ROUNDS = round(10 * float(os.environ["WORK"]))
square = torch.rand(384, 384)

def work():
    for _ in range(ROUNDS):
        square @ square
"""
TRAIN_STEP = """
import os
import torch

ROUNDS = round(10 * float(os.environ["WORK"]))
net, tokens = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True), torch.rand(2, 64, 512)

def work():
    for _ in range(ROUNDS):
        net(tokens).square().mean().backward()
"""
LOAD = """
import random, time
while True:
    until = time.monotonic() + random.uniform(0.2, 2)
    while time.monotonic() < until:
        pass
    time.sleep(random.uniform(0.2, 2))
"""


@dataclass
class Tally:
    metrics: list[Metric]
    seconds: list[float]

    def __getitem__(self, verdict: str) -> int:
        return sum(metric.verdict == verdict for metric in self.metrics)

    def covers(self, ratio: float) -> int:
        return sum((metric.low or 0) <= ratio <= (metric.high or float("inf")) for metric in self.metrics)

    def __str__(self) -> str:
        verdicts = _counted([metric.verdict for metric in self.metrics])
        return f"{verdicts}; median {statistics.median(self.seconds):.1f} s"


def _counted(verdicts: list[str]) -> str:
    return f"of {len(verdicts)}: " + ", ".join(f"{n} {verdict}" for verdict, n in Counter(verdicts).most_common())


def _write(options: Options, source: str) -> Path:
    path = options.folder() / "workload.py"
    path.write_text(source)
    return path


def _ten_milliseconds(options: Options) -> Path:
    each = statistics.median(timeit.repeat("total = (total * 3 + 1) % 251", "total = 0", number=200_000, repeat=200))
    return _write(options, LOOP.format(rounds=round(0.01 / each * 200_000)))


def _tally(options: Options, workload: Path, candidate: str, count: int, **settings: Any) -> Tally:
    """Time `kit.compare` from the call to the written report."""
    tally = Tally([], [])
    for _ in range(options.count(count)):
        began = time.perf_counter()
        result = kit.compare(workload, "WORK=1", candidate, explain=False, out=options.folder(), **settings)
        tally.seconds.append(time.perf_counter() - began)
        tally.metrics.append(result.main[0].deciding)
    return tally


def _peers(options: Options, workload: Path, candidate: str) -> str:
    pythons = [options.folder() / "python" for _ in range(2)]
    for path, variables in zip(pythons, ("WORK=1", candidate), strict=True):
        path.write_text(f'#!/bin/sh\n{variables} exec {shlex.quote(sys.executable)} "$@"\n')
        path.chmod(0o755)
    methods = {
        "pyperf": (peers.pyperf_compare, options.peers),
        "asv": (peers.asv_compare, options.peers),
        "one run": (peers.torchbench_compare, options.count(20)),
    }
    found = {
        name: [method(workload, *pythons, options.folder()) for _ in range(count)]
        for name, (method, count) in methods.items()
    }
    return "; ".join(
        f"{name} {_counted([run.verdict for run in runs])} ({statistics.median(run.seconds for run in runs):.1f} s)"
        for name, runs in found.items()
        if runs
    )


def _conditions() -> Iterator[tuple[str, contextlib.AbstractContextManager[None]]]:
    yield "quiet", contextlib.nullcontext()
    yield "beside a load", _load()


@contextlib.contextmanager
def _load() -> Iterator[None]:
    """Two processes, each busy half of the time, in bursts of 0.2 to 2 s."""
    burners = [subprocess.Popen([sys.executable, "-c", LOAD]) for _ in range(2)]
    try:
        yield
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()


def identical(options: Options) -> Iterator[Row]:
    workload = _ten_milliseconds(options)
    for name, condition in _conditions():
        with condition:
            found, theirs = _tally(options, workload, "WORK=1", 100, budget=BUDGET), _peers(options, workload, "WORK=1")
        quiet, count = name == "quiet", len(found.metrics)
        holds = found["regressed"] + found["improved"] <= count / 100 and found["unchanged"] >= 0.9 * count * quiet
        holds &= statistics.median(found.seconds) < 6 or not quiet
        target = "at most 1% false alarms" + "; 90% unchanged; under 6 s" * quiet
        yield Row(f"Identical 10 ms loops, {name}", target, str(found), options.judged(holds), theirs)


def planted(options: Options) -> Iterator[Row]:
    workload = _ten_milliseconds(options)
    for name, condition in _conditions():
        with condition:
            found = _tally(options, workload, "WORK=1.1", HALF, budget=BUDGET)
            theirs = _peers(options, workload, "WORK=1.1")
        count, covered = len(found.metrics), found.covers(1.1)
        holds = found["regressed"] >= 0.95 * count and statistics.median(found.seconds) < 5 and covered >= 0.9 * count
        target = "95% regressed; median under 5 s; 90% cover 1.10"
        yield Row(f"10% planted, {name}", target, f"{found}; {covered} cover", options.judged(holds), theirs)


def inside(options: Options) -> Iterator[Row]:
    workload = _ten_milliseconds(options)
    for name, condition in _conditions():
        with condition:
            found = _tally(options, workload, "WORK=1.04", HALF, budget=INSIDE_BUDGET)
        holds = found["regressed"] <= 0.05 * len(found.metrics)
        yield Row(f"4% planted, {name}", "at most 5% regressed", str(found), options.judged(holds))


def inside_for_long(options: Options) -> Iterator[Row]:
    found = _tally(options, _ten_milliseconds(options), "WORK=1.04", 3)
    yield Row("4% planted, at the default budget", "none regressed", str(found), options.judged(not found["regressed"]))


def command(options: Options) -> Iterator[Row]:
    workload, seconds, verdicts = _ten_milliseconds(options), [], []
    for _ in range(options.count(10)):
        out, began = options.folder(), time.perf_counter()
        words = ["compare", workload, "WORK=1", "WORK=1.1", "--no-explain", "--out", out]
        subprocess.run([KIT, *words], check=True, capture_output=True)
        seconds.append(time.perf_counter() - began)
        verdicts.append(kit.load(out).verdict)
    median = statistics.median(seconds)
    holds = options.judged(median < 5 and set(verdicts) == {"regressed"})
    yield Row("10% planted, the whole command", "under 5 s", f"{_counted(verdicts)}; median {median:.1f} s", holds)


def slow_step(options: Options) -> Iterator[Row]:
    found = _tally(options, _write(options, TRAIN_STEP), "WORK=1.1", 10, threads=2)
    step = statistics.median(metric.baseline or 0 for metric in found.metrics)
    holds = options.judged(found["regressed"] >= 8 and found.covers(1.1) >= 9 and step >= 0.3)
    outcome = f"{found}; {found.covers(1.1)} cover"
    yield Row(f"A torch step of {step:.2f} s, 10% planted", "8 regressed; 9 cover 1.10", outcome, holds)


def simulated(options: Options) -> Iterator[Row]:
    """Pairs scatter by 3% and take 2 s, parents take 5 s to start, and the budget is the default one."""
    rng, count = random.Random(0), options.count(2000)
    for luck in (0, 0.02, 0.05):
        runs = {
            ratio: [
                sampled(rng, [ratio], None, luck, 0.03, 5, 2, every_figure=True)[0][0].deciding for _ in range(count)
            ]
            for ratio in (1, 1.1)
        }
        same, slower = (Tally(metrics, []) for metrics in runs.values())
        covered = min(same.covers(1), slower.covers(1.1)) / count
        alarms, missed = (same["regressed"] + same["improved"]) / count, slower["unchanged"] / count
        outcome = f"{covered:.1%} cover; {alarms:.2%} false alarms; {missed:.2%} unchanged at 10%; "
        outcome += f"decided {same['unchanged'] / count:.0%} and {slower['regressed'] / count:.0%}"
        holds = options.judged(covered >= 0.93 and max(alarms, missed) <= 0.005)
        yield Row(f"Simulated, parents differ by {luck:.0%}", "93% cover; at most 0.5% of each error", outcome, holds)


def stall(options: Options) -> Iterator[Row]:
    workload, candidate = _ten_milliseconds(options), "WORK=1 STALLS=1"
    found = _tally(options, workload, candidate, 10, budget=BUDGET)
    holds = options.judged(found["regressed"] == len(found.metrics))
    yield Row("Every 20th call stalls", "all regressed", str(found), holds, _peers(options, workload, candidate))


def two_threads(options: Options) -> Iterator[Row]:
    workload = _write(options, MATMUL)
    found = _tally(options, workload, "WORK=1", 20, threads=2, budget=BUDGET)
    holds = options.judged(not found["regressed"] + found["improved"])
    yield Row("Two-thread torch, identical", "no false alarm", str(found), holds)
    found = _tally(options, workload, "WORK=1.2", 20, threads=2, budget=2 * BUDGET)
    holds = options.judged(found["regressed"] >= 0.9 * len(found.metrics))
    yield Row("Two-thread torch, 20% planted", "90% regressed", str(found), holds)


def memory(options: Options) -> Iterator[Row]:
    source = "import os\ndef work():\n    return len(b'x' * ((int(os.environ['WORK']) - 1) << 20))"
    [metric] = _tally(options, _write(options, source), "WORK=201", 1, metric="host_memory").metrics
    added = (metric.candidate or 0) - (metric.baseline or 0)
    yield Row("A planted 200 MiB", "within 5%", f"{added:.1f} MiB", abs(added - 200) <= 10)
