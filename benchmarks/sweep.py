"""A sweep of 100 optimizer cases: on identical sides, and with a slowdown planted in five."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator

import kit
from benchmarks.peers import TORCHBENCH_THRESHOLD
from benchmarks.rows import Options, Row
from kit.engine.judge.metrics import rules_out
from kit.model.comparison import Metric
from kit.torchbench import sweeps

MODELS = ["squeezenet1_1", "shufflenet_v2_x1_0", "mobilenet_v2"]
PLANTED = (7, 28, 49, 70, 91)
BUDGET = 295

WORKLOAD = """
import torch
import torchvision
import os, sys, time
sys.path.insert(0, {folder!r})
import optimizer_step

def setup(model, optimizer, flags):
    step = optimizer_step.setup(model, optimizer, flags)
    if "PLANTED" not in os.environ or dict(model=model, optimizer=optimizer, flags=flags) not in {planted!r}:
        return step

    def slower():
        began = time.perf_counter()
        step()
        until = began + 1.3 * (time.perf_counter() - began)
        while time.perf_counter() < until:
            pass

    return slower
"""
ONE_RUN = """
import json, runpy, sys
from torch.utils.benchmark import Timer
setup = runpy.run_path(sys.argv[1])["setup"]
timers = (Timer("step()", globals={"step": setup(**case)}) for case in json.loads(sys.argv[2]))
print(json.dumps([timer.blocked_autorange().mean for timer in timers]))
"""


def optimizers(options: Options) -> Iterator[Row]:
    cases = sweeps.optimizer_cases(MODELS, ["all"], ["default", "maximize", "foreach", "no_foreach"], [])[:100]
    workload = options.folder() / "sweep.py"
    workload.write_text(WORKLOAD.format(folder=str(sweeps.WORKLOADS), planted=[cases[n] for n in PLANTED]))

    def flagged(candidate: str) -> tuple[list[int], float, list[Metric]]:
        began = time.perf_counter()
        settings = {"cases": cases, "threads": 1, "budget": BUDGET, "explain": False, "out": options.folder()}
        result = kit.compare(workload, "host", candidate, **settings)
        if not all(each.pairs for each in result.main):
            raise RuntimeError(f"Some cases were never measured:\n{result}")
        found = [n for n, each in enumerate(result.main) if each.verdict in ("regressed", "improved")]
        return found, time.perf_counter() - began, [each.deciding for each in result.main]

    found, seconds, metrics = flagged("host")
    command = [sys.executable, "-c", ONE_RUN, workload, json.dumps(cases)]
    first, second = (json.loads(subprocess.check_output(command)) for _ in range(2))
    theirs = sum(abs(b / a - 1) > TORCHBENCH_THRESHOLD for a, b in zip(first, second, strict=True))
    outcome = f"{len(found)} flagged in {seconds:.0f} s"
    yield Row(
        "100 optimizer cases, identical",
        "none flagged in 5 minutes",
        outcome,
        not found and seconds < 300,
        f"one run: {theirs} flagged",
    )
    decided = sum(metric.verdict != "inconclusive" for metric in metrics)
    bounded = sum(rules_out(metric, 1.2) and rules_out(metric, 1 / 1.2) for metric in metrics)
    outcome = f"{bounded}, and {decided} have a verdict"
    yield Row("The same run", "80 have a 20% change ruled out", outcome, bounded >= 80)
    found, seconds, _ = flagged("PLANTED=1")
    outcome = f"{len(set(found) & set(PLANTED))} found and {len(set(found) - set(PLANTED))} others, in {seconds:.0f} s"
    holds = tuple(found) == PLANTED and seconds < 300
    yield Row("The same with 30% planted in 5", "those 5 alone, under 5 minutes", outcome, holds)
