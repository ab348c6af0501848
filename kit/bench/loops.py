"""When a case gets a plain loop of each side, and how many calls those make."""

import math
from typing import NamedTuple

from kit.bench.audit import MIN_CALLS
from kit.bench.series import Series
from kit.bench.stats import FEWEST

# Each side's loop runs for this share of its case's budget, so a larger budget meets rarer stalls and slower leaks.
BUDGET_SHARE = 1 / 30
# Where the budget cannot pay for `MIN_CALLS`, or they are not needed, a brief loop still checks the shortcut.
BRIEF_CALLS, BRIEF_SECONDS = 5, 0.25
# A loop is begun only if it may take this much longer than expected.
HEADROOM = 1.2


class Funds(NamedTuple):
    """In seconds: a case's whole budget, the most that it can spend now, and what a new process takes to start."""

    budget: float
    left: float
    start_seconds: float


def wanted_calls(series: Series, budget: float) -> int:
    if series.loop_calls:
        return series.loop_calls
    if series.audit == "brief":
        return _brief_calls(series)
    return max(MIN_CALLS, _brief_calls(series), int(BUDGET_SHARE * budget / max(series.call_seconds)))


def _brief_calls(series: Series) -> int:
    return max(BRIEF_CALLS, int(BRIEF_SECONDS / max(series.call_seconds)))


def due_calls(series: Series, is_settled: bool, funds: Funds) -> int:
    """Return the calls of the plain loops that the case should get next, or 0 if it needs none or cannot pay.

    The loops come as soon as the pairs seem no worse, since a stall or a leak would make further pairs useless.
    """
    if not series.pairs or series.closed or not series.is_measurable:
        return 0

    def affordable(*choices: int) -> int:
        return next((n for n in choices if HEADROOM * series.loop_seconds(n, funds.start_seconds) <= funds.left), 0)

    wanted = wanted_calls(series, funds.budget)
    if series.goes_by_loops:
        is_open = not is_settled or ("contradicted" in series.doubts and series.verdict != "regressed")
        # Loops that are judged together are equally long.
        return affordable(series.loops[0].loop_calls if series.loops else wanted) if is_open else 0
    if series.verdict == "regressed" or len(series.pairs) < FEWEST:
        return 0
    if "few calls" in series.doubts:
        return affordable(wanted, MIN_CALLS) if series.audit == "full" and series.by_figures == "unchanged" else 0
    if "unaudited" not in series.doubts:
        return 0
    # A fix can be `fixed` with no verdict, so an undecided case is audited too, while there is still time.
    brief_seconds = HEADROOM * series.loop_seconds(_brief_calls(series), funds.start_seconds)
    is_last_chance = funds.left < brief_seconds + series.generation_seconds and math.isfinite(
        series.deciding.high or math.inf
    )
    if is_settled or (series.audit == "full" and series.seems_no_worse and affordable(wanted)):
        return affordable(wanted, min(wanted, MIN_CALLS), min(wanted, _brief_calls(series)))
    return affordable(_brief_calls(series)) if is_last_chance else 0
