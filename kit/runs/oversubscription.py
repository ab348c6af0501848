"""Test whether too many threads for the cores is what made a side slower."""

from collections.abc import Callable

from kit.bench import machine
from kit.bench.sampling import Settled
from kit.model.findings import Oversubscription
from kit.model.plan import Step
from kit.model.result import Comparison
from kit.model.side import Side


def check(comparison: Comparison, step: Step, measure: Callable[[Step, Settled], Comparison]) -> None:
    """Measure both sides again with the threads capped, if they outnumber the cores."""
    cores = machine.usable_cores()
    threads = max(pair.candidate.threads or 1 for pair in comparison.pairs)
    cap = max(1, cores // comparison.ranks)
    # A lone process usually has a few idle helper threads on top of its pool.
    crowded = threads > cap if comparison.ranks > 1 else threads >= 2 * cores
    if comparison.metric != "time" or not crowded or comparison.ratio is None:
        return
    # On a noisy machine `unchanged` may be out of reach, so losing two thirds of the slowdown also counts.
    remainder = max(1 + comparison.margin, comparison.ratio ** (1 / 3))

    def removed(capped: Comparison) -> bool:
        high = capped.deciding.high
        return capped.verdict != "regressed" and high is not None and high < remainder

    suffix = f", {cap} thread{'s' * (cap > 1)}"
    sides = {
        name: Side(side.spec, side.label + suffix, side.params)
        for name, side in (("baseline", step.baseline), ("candidate", step.candidate))
    }
    settings = step.settings.model_copy(update={"threads": cap})
    again = step.model_copy(update={**sides, "settings": settings, "cases": (comparison.case,), "role": "probe"})
    capped = measure(again, lambda each: each.verdict != "inconclusive" or removed(each))
    is_cause = True if removed(capped) else False if capped.verdict == "regressed" else None
    comparison.oversubscription = Oversubscription(
        ranks=comparison.ranks, threads=threads, cores=cores, cap=cap, is_cause=is_cause, capped=capped.key
    )
