"""Test whether too many threads for the cores is what made a side slower."""

from collections.abc import Callable

from kit.base.figures import count
from kit.bench import machine
from kit.bench.sampling import Settled
from kit.bench.series import Series
from kit.model.comparison import Comparison
from kit.model.findings import Oversubscription
from kit.model.plan import Step
from kit.model.side import Side


def check(
    comparison: Comparison, step: Step, measure: Callable[[Step, Settled], Comparison]
) -> Oversubscription | None:
    """Measure both sides again with the threads capped, if they outnumber the cores."""
    if comparison.verdict != "regressed" or comparison.metric != "time" or comparison.ratio is None:
        return None
    cores = machine.usable_cores()
    threads = max(pair.candidate.threads or 1 for pair in comparison.pairs)
    cap = max(1, cores // comparison.ranks)
    # A lone process usually has a few idle helper threads on top of its pool.
    crowded = threads > cap if comparison.ranks > 1 else threads >= 2 * cores
    if not crowded:
        return None
    # On a noisy machine `unchanged` may be out of reach, so losing two thirds of the slowdown also counts.
    remainder = max(1 + comparison.margin, comparison.ratio ** (1 / 3))

    def removed(capped: Comparison | Series) -> bool:
        high = capped.deciding.high
        return capped.verdict != "regressed" and high is not None and high < remainder

    suffix = f", {count(cap, 'thread')}"
    sides = {
        name: Side(side.spec, side.label + suffix, side.params)
        for name, side in (("baseline", step.baseline), ("candidate", step.candidate))
    }
    settings = step.settings.model_copy(update={"threads": cap})
    again = step.model_copy(update={**sides, "settings": settings, "role": "probe", "depth": "verdict"})
    capped = measure(again, lambda each: each.by_figures != "inconclusive" or removed(each))
    is_cause = True if removed(capped) else False if capped.verdict == "regressed" else None
    return Oversubscription(
        ranks=comparison.ranks, threads=threads, cores=cores, cap=cap, is_cause=is_cause, capped=capped.key
    )
