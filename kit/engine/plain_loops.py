"""When a case gets a plain loop of each side, and how many calls those make.

If the budget cannot pay for full loops, brief ones are enough for `improved` and `fixed`, but not for `unchanged`. A
script, or a call with `--once`, runs once. `first_call`, `cmem` and `gmem` are read in new processes anyway, so they
get no loops when they decide alone.
"""

import math
from typing import NamedTuple

from kit.engine.case import CaseSamples
from kit.engine.judge.audit import MIN_CALLS
from kit.engine.judge.stats import MIN_SAMPLES

# Each side's loop runs for this share of its case's budget, so a larger budget meets rarer stalls and slower leaks.
BUDGET_SHARE = 1 / 30
# A script that the pairs have stopped gets this share. If it ends in that time, it is measured again, to its end.
STOPPED_SHARE = 1 / 8
# Where the budget cannot pay for `MIN_CALLS`, or they are not needed, a brief loop still checks the shortcut.
BRIEF_CALLS, BRIEF_SECONDS = 5, 0.25
REPEATED_MIB = 64
# A loop is begun only if it may take this much longer than expected.
HEADROOM = 1.2


class Funds(NamedTuple):
    """In seconds: a case's whole budget, the most that it can spend now, and what a new process takes to start."""

    budget: float
    left: float
    start_seconds: float


def wanted_calls(samples: CaseSamples, budget: float) -> int:
    if samples.loop_calls:
        return samples.loop_calls
    if samples.audit == "brief":
        return _brief_calls(samples)
    share = STOPPED_SHARE if samples.pairs[0].stopped else BUDGET_SHARE
    return max(MIN_CALLS, _brief_calls(samples), int(share * budget / max(samples.call_seconds)))


def _brief_calls(samples: CaseSamples) -> int:
    return max(BRIEF_CALLS, int(BRIEF_SECONDS / max(samples.call_seconds)))


def _calls_to_repeat(samples: CaseSamples) -> int:
    """The first loop has told a leak from a cache that fills. The others need only keep enough to show it again."""
    growth, first = samples.metrics["growth"], samples.loops[0].loop_calls
    added = (growth.candidate or 0) - (growth.baseline or 0)
    return min(first, max(MIN_CALLS, math.ceil(REPEATED_MIB / added))) if added > 0 else first


def due_calls(samples: CaseSamples, is_settled: bool, funds: Funds) -> int:
    """Return the calls of the plain loops that the case should get next, or 0 if it needs none or cannot pay.

    The loops come as soon as the pairs seem no worse, since a stall or a leak would make further pairs useless.
    """
    if not samples.pairs or samples.closed or not samples.is_measurable:
        return 0

    def affordable(*choices: int) -> int:
        return next((n for n in choices if HEADROOM * samples.loop_seconds(n, funds.start_seconds) <= funds.left), 0)

    wanted = wanted_calls(samples, funds.budget)
    if samples.may_leak:
        return affordable(wanted, MIN_CALLS)
    if samples.seems_to_leak:
        is_open = not is_settled or samples.metrics["growth"].verdict != "regressed"
        return affordable(_calls_to_repeat(samples)) if is_open else 0
    if samples.goes_by_loops:
        is_open = not is_settled or ("contradicted" in samples.doubts and samples.verdict != "regressed")
        # Loops that are judged together are equally long.
        return affordable(samples.loops[0].loop_calls if samples.loops else wanted) if is_open else 0
    if samples.verdict == "regressed" or len(samples.pairs) < MIN_SAMPLES:
        return 0
    if "few calls" in samples.doubts:
        return affordable(wanted, MIN_CALLS) if samples.audit == "full" and samples.by_figures == "unchanged" else 0
    if "unaudited" not in samples.doubts:
        return 0
    # A fix can be `fixed` with no verdict, so an undecided case is audited too, while there is still time.
    brief_seconds = HEADROOM * samples.loop_seconds(_brief_calls(samples), funds.start_seconds)
    is_last_chance = funds.left < brief_seconds + samples.generation_seconds and math.isfinite(
        samples.deciding.high or math.inf
    )
    if is_settled or (samples.audit == "full" and samples.seems_no_worse and affordable(wanted)):
        return affordable(wanted, min(wanted, MIN_CALLS), min(wanted, _brief_calls(samples)))
    return affordable(_brief_calls(samples)) if is_last_chance else 0
