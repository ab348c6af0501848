"""Pairs and results drawn from a seeded model of a noisy machine, with no clock involved."""

import math
import random

from kit import Result
from kit.engine.case import CaseSamples
from kit.model.comparison import Comparison
from kit.model.plan import Plan, Step
from kit.model.result import Environment
from kit.model.samples import Pair, Sample
from kit.model.side import Side
from kit.model.workload import Workload
from kit.pipeline import store


def pair(rng, ratio, noise=0.01, generation=0, stall=0.0, memory=(100, 100)):
    luck = rng.gauss(0, noise)
    drift = [math.exp(rng.gauss(0, 0.15)) for _ in range(20)]

    def sample(scale, extra, size):
        turns = [[0.01 * scale * level * math.exp(rng.gauss(0, noise))] for level in drift]
        turns[7][0] += extra
        return Sample(first_call=turns[0][0], turns=turns, calls=41, host_memory=size)

    sides = sample(1, 0, memory[0]), sample(ratio * math.exp(luck), stall, memory[1])
    return Pair(baseline=sides[0], candidate=sides[1], generation=generation, seconds=1)


def decided(rng, ratio, most=40, **options):
    """Look after every pair and stop at the first verdict, as the kit does."""
    series = CaseSamples(horizon=most, audit="none")
    while series.verdict == "inconclusive" and len(series.pairs) < most:
        series.add(pair(rng, ratio, generation=len(series.pairs), **options), "forked")
    return Comparison(baseline="old", candidate="new", **series.as_stored())


def result(cases, label="toy==2.0", source="def setup(**params):\n    return print\n"):
    """Every tenth case is twice as slow."""
    rng = random.Random(0)
    workload = Workload(form="setup", name="w.py", source=source)
    step = Step(workload=workload, baseline=Side("toy==1.0"), candidate=Side("toy==2.0", label), cases=tuple(cases))
    made = store.new_result(Plan(steps=[step], command="kit compare"), "simulated")
    made.environments = {v: Environment(kind="built", python="3.11.0", packages={"toy": v}) for v in ("1.0", "2.0")}
    models = [decided(rng, 2), decided(rng, 1)]
    for number, case in enumerate(cases):
        own = {"case": case, "baseline": "toy==1.0", "candidate": label, "method": "forked", "done": True}
        own["environments"] = {"baseline": "1.0", "candidate": "2.0"}
        made.comparisons.append(models[number % 10 > 0].model_copy(update=own))
    made.complete = True
    return Result.of(made)
