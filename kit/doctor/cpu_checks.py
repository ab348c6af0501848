"""The checks that every machine gets."""

import contextlib
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import psutil

from kit.base.figures import MIB, amount
from kit.bench import gpu, verdicts
from kit.bench.sampling import DEFAULT_BUDGET
from kit.bench.stats import FEWEST, Looks
from kit.doctor.lab import LONGEST_SCRIPT, ONE_PAIR, Check, Lab, Outcome, added, first_suspect, is_near, verdict_of
from kit.model.comparison import Comparison
from kit.model.settings import ALPHA
from kit.runs.store import RESULT

BUDGET = 30
# What a GPU may keep of its own accord once a process has gone.
GPU_SLACK = 100 * MIB


def clock(lab: Lab) -> Outcome:
    [truth] = lab.truth("sleeping", {})
    seconds = lab.compare("sleeping", {}, budget=ONE_PAIR).deciding.baseline
    figures = f"A sleep reads {amount(seconds, 's')}, and takes {amount(truth, 's')} in a plain loop."
    return Outcome(is_near(seconds, truth, 0.1), figures)


def identical(lab: Lab) -> Outcome:
    found = lab.compare("counting", {}, budget=BUDGET)
    return Outcome(found.verdict == "unchanged", f"Identical loops are {verdict_of(found)}. {resolution(found)}")


def resolution(found: Comparison) -> str:
    """Say how narrow the interval would get in the default budget, from the scatter between generations."""
    means = [statistics.fmean(group) for group in verdicts.by_generation(found.pairs, verdicts.typical_log_ratio)]
    if len(means) < FEWEST:
        return "There were too few pairs to tell the smallest change that this machine can resolve."
    seconds = sum(pair.seconds + pair.start_seconds for pair in found.pairs) / len(means)
    count = max(FEWEST, int(DEFAULT_BUDGET / seconds))
    radius = Looks(ALPHA, count).radius(statistics.stdev(means), count)
    # An estimate can be off by the radius, and its interval must still clear zero.
    smallest = max(0.001, math.expm1(2 * radius))
    return f"The smallest change that it can resolve in {DEFAULT_BUDGET:g} s is about {smallest:.1%}."


def slower(lab: Lab) -> Outcome:
    found = lab.compare("counting", {"ROUNDS": 240_000}, budget=BUDGET)
    passed = found.verdict == "regressed" and is_near(found.ratio, 1.2, 0.07)
    return Outcome(passed, f"20% more work is {verdict_of(found)}.")


def memory(lab: Lab) -> Outcome:
    found = lab.compare("allocating", {"MEBIBYTES": 200}, metric="host_memory", budget=BUDGET / 2)
    size = added(found, "host_memory")
    return Outcome(found.verdict == "regressed" and is_near(size, 200, 0.05), f"200 MiB more reads {size:.1f} MiB.")


def cause(lab: Lab) -> Outcome:
    found = lab.compare("validating", {"CHECKED_ROUNDS": 300_000, "ANSWER": 1.05}, explain=True, budget=BUDGET / 2)
    suspect = first_suspect(found)
    figures = (
        f"With a slower validate and another answer, the suspect is {suspect} and the outputs are {found.outputs}."
    )
    return Outcome((suspect, found.outputs) == ("validate", "different"), figures)


def killed(lab: Lab) -> Outcome:
    """The margin is too small for the run ever to end by itself."""
    workload = lab.workload("counting" if lab.device == "cpu" else "spinning")
    gpus = gpu.visible() if lab.device == "cuda" else []
    before = _used(gpus)
    words = [workload, lab.side({}, "").spec, lab.side({}, "").spec, "--device", lab.device, "--margin", "0.0001%"]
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


def _used(gpus: list[gpu.Gpu]) -> int:
    return sum(each.used_bytes() or 0 for each in gpus)


def _status(process: psutil.Process) -> str:
    with contextlib.suppress(psutil.NoSuchProcess):
        return str(process.status())
    return str(psutil.STATUS_ZOMBIE)


def _is_alive(process: psutil.Process) -> bool:
    return _status(process) != psutil.STATUS_ZOMBIE


def _has_stopped(run: psutil.Process) -> bool:
    return any(_status(child) == psutil.STATUS_STOPPED for child in run.children(recursive=True))


def _wait_until(condition: Callable[[], bool], seconds: float = LONGEST_SCRIPT) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


CHECKS: dict[str, Check] = {check.__name__: check for check in (clock, identical, slower, memory, cause, killed)}
