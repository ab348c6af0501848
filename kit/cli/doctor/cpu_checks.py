"""The checks that every machine gets.

- `clock`: a sleep reads within 10% of what a plain loop on another clock gives.
- `identical`: identical loops are `unchanged`.
- `slower`: 20% more work is `regressed`, and its ratio is within 7% of that.
- `memory`: 200 MiB more is read within 5%.
- `cause`: a function that does more work is the first suspect, and a changed answer is noticed.
- `killed`: killing the kit in a turn leaves no process behind.
"""

import contextlib
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import psutil

from kit.base.figures import MIB, amount
from kit.cli.doctor.harness import (
    MAX_SCRIPT_SECONDS,
    ONE_PAIR,
    Check,
    Harness,
    Outcome,
    added,
    first_suspect,
    is_near,
    verdict_of,
)
from kit.engine.judge import metrics
from kit.engine.judge.stats import MIN_SAMPLES, Looks
from kit.engine.scheduler import DEFAULT_BUDGET
from kit.model.comparison import Comparison
from kit.model.settings import ALPHA
from kit.pipeline.store import RESULT
from kit.timing import nvml

BUDGET = 30
# What a GPU may keep of its own accord once a process has gone.
GPU_SLACK = 100 * MIB


def clock(harness: Harness) -> Outcome:
    [truth] = harness.truth("sleeping", {})
    seconds = harness.compare("sleeping", {}, budget=ONE_PAIR).deciding.baseline
    figures = f"A sleep reads {amount(seconds, 's')}, and takes {amount(truth, 's')} in a plain loop."
    return Outcome(is_near(seconds, truth, 0.1), figures)


def identical(harness: Harness) -> Outcome:
    comparison = harness.compare("counting", {}, budget=BUDGET)
    return Outcome(
        comparison.verdict == "unchanged", f"Identical loops are {verdict_of(comparison)}. {resolution(comparison)}"
    )


def resolution(comparison: Comparison) -> str:
    """Say how narrow the interval would get in the default budget, from the scatter between generations."""
    means = [statistics.fmean(group) for group in metrics.by_generation(comparison.pairs, metrics.typical_log_ratio)]
    if len(means) < MIN_SAMPLES:
        return "There were too few pairs to tell the smallest change that this machine can resolve."
    seconds = sum(pair.seconds + pair.start_seconds for pair in comparison.pairs) / len(means)
    count = max(MIN_SAMPLES, int(DEFAULT_BUDGET / seconds))
    radius = Looks(ALPHA, count).radius(statistics.stdev(means), count)
    # An estimate can be off by the radius, and its interval must still clear zero.
    smallest = max(0.001, math.expm1(2 * radius))
    return f"The smallest change that it can resolve in {DEFAULT_BUDGET:g} s is about {smallest:.1%}."


def slower(harness: Harness) -> Outcome:
    comparison = harness.compare("counting", {"ROUNDS": 240_000}, budget=BUDGET)
    passed = comparison.verdict == "regressed" and is_near(comparison.ratio, 1.2, 0.07)
    return Outcome(passed, f"20% more work is {verdict_of(comparison)}.")


def memory(harness: Harness) -> Outcome:
    comparison = harness.compare("allocating", {"MEBIBYTES": 200}, metric="host_memory")
    size = added(comparison, "host_memory")
    return Outcome(
        comparison.verdict == "regressed" and is_near(size, 200, 0.05), f"200 MiB more reads {size:.1f} MiB."
    )


def cause(harness: Harness) -> Outcome:
    comparison = harness.compare("validating", {"CHECKED_ROUNDS": 300_000, "ANSWER": 1.05}, explain=True)
    suspect = first_suspect(comparison)
    figures = (
        f"With a slower validate and another answer, the suspect is {suspect} and the outputs are {comparison.outputs}."
    )
    return Outcome((suspect, comparison.outputs) == ("validate", "different"), figures)


def killed(harness: Harness) -> Outcome:
    """The margin is too small for the run ever to end by itself."""
    workload = harness.workload("counting" if harness.device == "cpu" else "spinning")
    gpus = nvml.visible() if harness.device == "cuda" else []
    before = _used(gpus)
    words = [
        workload,
        harness.side({}, "").spec,
        harness.side({}, "").spec,
        "--device",
        harness.device,
        "--margin",
        "0.0001%",
    ]
    command = [sys.executable, "-m", "kit", "compare", *words, "--out", workload.with_name("out")]
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            _wait_until(lambda: (workload.with_name("out") / RESULT).exists() or run.poll() is not None)
            _wait_until(lambda: run.poll() is not None or (_has_stopped(run) and _used(gpus) >= before + bool(gpus)))
            family = run.children(recursive=True) if run.poll() is None else []
        finally:
            if run.poll() is None:
                run.kill()
    _wait_until(lambda: not any(map(_is_alive, family)) and _used(gpus) < before + GPU_SLACK, seconds=15)
    left, kept = sum(map(_is_alive, family)), max(0, _used(gpus) - before)
    on_gpu = f", and {kept / MIB:.0f} MiB on the GPU" if gpus else ""
    figures = f"Killing the kit in a turn leaves {left} of its {len(family)} processes{on_gpu}."
    return Outcome(bool(family) and not left and kept < GPU_SLACK, figures)


def _used(gpus: list[nvml.Gpu]) -> int:
    return sum(gpu.used_bytes() or 0 for gpu in gpus)


def _status(process: psutil.Process) -> str:
    with contextlib.suppress(psutil.NoSuchProcess):
        return str(process.status())
    return str(psutil.STATUS_ZOMBIE)


def _is_alive(process: psutil.Process) -> bool:
    return _status(process) != psutil.STATUS_ZOMBIE


def _has_stopped(run: psutil.Process) -> bool:
    return any(_status(child) == psutil.STATUS_STOPPED for child in run.children(recursive=True))


def _wait_until(condition: Callable[[], bool], seconds: float = MAX_SCRIPT_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


CHECKS: dict[str, Check] = {check.__name__: check for check in (clock, identical, slower, memory, cause, killed)}
