"""Test whether too many threads for the cores is what made a side slower."""

from kit.base.figures import count
from kit.engine import machine
from kit.engine.case import CaseSamples
from kit.model.comparison import Comparison, share_left
from kit.model.findings import Oversubscription
from kit.model.plan import Step
from kit.model.side import Side
from kit.pipeline.planning import focused
from kit.pipeline.run import Run

# On a noisy machine `unchanged` may be out of reach, so leaving this little of the slowdown also counts.
MAX_LEFT_SHARE = 1 / 3


def check(run: Run, step: Step, comparison: Comparison) -> Oversubscription | None:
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

    def removed(capped: Comparison | CaseSamples) -> bool:
        high = capped.deciding.high
        if capped.verdict == "regressed" or high is None:
            return False
        return high < 1 + comparison.margin or share_left(high, comparison.ratio or 1) < MAX_LEFT_SHARE

    suffix = f", {count(cap, 'thread')}"
    sides = {
        name: Side(side.spec, side.label + suffix, side.params)
        for name, side in (("baseline", step.baseline), ("candidate", step.candidate))
    }
    settings = step.settings.model_copy(update={"threads": cap})
    again = focused(step, comparison).model_copy(
        update={**sides, "settings": settings, "role": "probe", "depth": "verdict"}
    )
    capped = run.compare(again, lambda samples: samples.by_figures != "inconclusive" or removed(samples))
    is_cause = True if removed(capped) else False if capped.verdict == "regressed" else None
    return Oversubscription(
        ranks=comparison.ranks, threads=threads, cores=cores, cap=cap, is_cause=is_cause, capped=capped.key
    )
