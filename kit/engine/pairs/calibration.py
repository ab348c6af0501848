"""Calibrate a pair: how many calls each turn makes, and how many turns there are."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kit.engine.judge import metrics
from kit.engine.judge.audit import MIN_CALLS
from kit.model.comparison import SIDES, Which
from kit.model.samples import Pair
from kit.timing import clock
from kit.worker.messages import Turn

# Shorter turns pair more closely with their neighbours, until waking up starts to count.
TURN_SECONDS = 0.01
# Ranks contend through the scheduler, whose time slices need a longer turn to show.
RANK_TURN_SECONDS = 0.15
# A GPU takes a while to switch from one process to the other, and to raise its clocks.
DEVICE_TURN_SECONDS = 0.1
MAX_BLOCKS = 4
USUAL_TURNS, MAX_TURNS = 6, 200
# The scatter between pairs that no number of turns removes is taken to be at least this.
MIN_PROCESS_DEVIATION = 0.01
# A few pairs often scatter widely by chance, so their variance is only half believed until there are this many.
TRUSTED_PAIRS = 10
LARGE = 1.6
START_SHARE = 0.3
# The first pair looks for a cost that follows each stop. That takes a few turns of at least two calls each.
PROBING_TURNS, MAX_PROBED_SECONDS = 5, 0.05


@dataclass(frozen=True)
class TurnPlan:
    turn: dict[Which, Turn]
    turns: int
    # These are taken however late it gets.
    min_turns: int = 1


@dataclass(frozen=True)
class Terms:
    """What a pair may spend, and what it has to look out for."""

    allowance: float
    # This case's share of what the fork servers take to start.
    start_seconds: float
    ranks: int
    # Both sides make the same number of calls, however far apart their times are.
    alike: bool
    # More turns would sharpen the figure that decides, or give memory longer to grow.
    needs_turns: bool
    probes: bool
    may_prefetch: bool
    # For each side whose work a device queues, the most that the wait at the end of a block adds.
    overlaps: dict[Which, float]
    # A pair need be no sharper than this, in its log ratio.
    harmless_error: float = 0


def is_large(ratio: float | None) -> bool:
    """A large change needs more pairs, not sharper ones."""
    return ratio is not None and not 1 / LARGE < ratio < LARGE


def choose(seconds: dict[Which, float], earlier: Sequence[Pair], terms: Terms) -> TurnPlan:
    """Fit a pair's turns into about its allowance, given each side's time per call."""
    slowest, fastest = max(seconds.values()), min(seconds.values())
    probes = terms.probes and terms.ranks == 1 and slowest < MAX_PROBED_SECONDS
    turn = _turns(seconds, terms, fewest_calls=2 if probes else 1)
    # A queue that was full at the start takes many calls to drain.
    allowance, least_calls = terms.allowance, MIN_CALLS if terms.may_prefetch else 0
    draining = list(SIDES)
    if is_large(slowest / max(fastest, 1e-9)):
        if not least_calls:
            allowance = min(allowance, 2.0 if terms.ranks > 1 else 0.2)
        elif not (terms.alike or terms.overlaps):
            # It makes a side seem quick, so the one that is far slower cannot owe the difference to it.
            [quick] = draining = [min(SIDES, key=lambda which: seconds[which])]
            turn[quick] = _turn(max(turn[quick].total, math.ceil(least_calls / USUAL_TURNS)), terms.ranks)
    round_seconds = max(sum(turn[which].total * seconds[which] for which in SIDES), 1e-9)
    wanted = USUAL_TURNS
    if terms.needs_turns:
        wanted = max(
            _best_turns(earlier, round_seconds, terms.harmless_error),
            math.ceil(least_calls / min(turn[which].total for which in draining)),
            # A pair may be its generation's only one, and a rough one would waste the fork servers' start.
            int(START_SHARE * terms.start_seconds / round_seconds),
        )
    min_turns = PROBING_TURNS if probes and not terms.overlaps else 1
    return TurnPlan(turn, max(min_turns, min(wanted, int(allowance / round_seconds))), min_turns)


def _turns(seconds: dict[Which, float], terms: Terms, fewest_calls: int) -> dict[Which, Turn]:
    length = RANK_TURN_SECONDS if terms.ranks > 1 else DEVICE_TURN_SECONDS if terms.overlaps else TURN_SECONDS
    slowest = max(seconds.values())
    alike = terms.alike or slowest < 2 * min(seconds.values())
    paced = {which: max(slowest if alike else seconds[which], 2e-8) for which in SIDES}
    counts = {which: max(fewest_calls, round(length / paced[which])) for which in SIDES}
    if not terms.overlaps:
        return {which: _turn(counts[which], terms.ranks) for which in SIDES}
    # A wait keeps the host from running ahead of the device, so a turn is one block, and a long one.
    limit = terms.allowance / 2
    needed = {which: clock.calls_to_overlap(paced[which], terms.overlaps.get(which, 0), limit) for which in SIDES}
    turns = {}
    for which in SIDES:
        calls = max(counts[which], max(needed.values()) if alike else needed[which])
        # Ranks must all make the same calls, so none may stop by its own clock.
        turns[which] = Turn(1, calls, limit=4 * calls * paced[which] if terms.ranks == 1 else None)
    return turns


def _turn(calls: int, ranks: int) -> Turn:
    blocks = 1 if ranks > 1 else min(calls, MAX_BLOCKS)
    return Turn(blocks, round(calls / blocks))


def _best_turns(earlier: Sequence[Pair], round_seconds: float, harmless_error: float) -> int:
    """Balance the variance between turns against that between processes, as Kalibera and Jones do."""
    ratios = [turns for turns in map(metrics.turn_log_ratios, earlier) if len(turns) > 1]
    if not ratios:
        return USUAL_TURNS
    noise = statistics.median(map(_variance, ratios))
    between_processes = MIN_PROCESS_DEVIATION**2
    if len(ratios) > 2:
        between = statistics.variance(map(statistics.median, ratios))
        unexplained = between - noise / statistics.harmonic_mean([len(turns) for turns in ratios])
        between_processes = max(between_processes, unexplained * len(ratios) / (len(ratios) + TRUSTED_PAIRS))
    set_up = statistics.median(pair.seconds - pair.timed_seconds for pair in earlier)
    best = math.sqrt(max(set_up, 0) / round_seconds * noise / between_processes)
    if harmless_error:
        best = min(best, noise / harmless_error**2)
    # The noise is known only roughly, so the turns get at least as long as the set-up, if they are few.
    least = min(USUAL_TURNS, max(2, set_up / round_seconds))
    return round(min(MAX_TURNS, max(least, best)))


def _variance(turns: list[float]) -> float:
    """A pair's ratio is the median of its turns, which a few stalls do not move, so they must not count here."""
    typical = statistics.median(turns)
    robust = math.pi / 2 * (1.48 * statistics.median(abs(turn - typical) for turn in turns)) ** 2
    return min(statistics.variance(turns), robust)
