"""How many calls and turns a pair gets."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kit.bench import verdicts
from kit.model.comparison import SIDES, Which
from kit.model.samples import Pair
from kit.worker import timing
from kit.worker.messages import Turn

# Shorter turns pair more closely with their neighbours, until waking up starts to count.
TURN_SECONDS = 0.01
# Ranks contend through the scheduler, whose time slices need a longer turn to show.
RANK_TURN_SECONDS = 0.15
# A GPU takes a while to switch from one process to the other, and to raise its clocks.
DEVICE_TURN_SECONDS = 0.1
FEWEST_UNBROKEN = 8
MAX_BLOCKS = 4
USUAL_TURNS, MOST_TURNS = 8, 200
# The scatter between pairs that no number of turns removes is taken to be at least this.
LEAST_LUCK = 0.01
# With fewer calls, a worker may never reach a stall that comes on every 20th.
THOROUGH_CALLS = 40
# One long pair looks for what only shows after many calls: this many, or this many seconds a side.
LONG_CALLS, LONG_SECONDS = 1000, 1.6
SLOWEST_LONG_CALL = 0.5
LARGE = 1.6


@dataclass(frozen=True)
class Pace:
    turn: dict[Which, Turn]
    turns: int


def is_large(ratio: float | None) -> bool:
    """A large change needs more pairs, not sharper ones."""
    return ratio is not None and not 1 / LARGE < ratio < LARGE


def needs_long_pair(pairs: Sequence[Pair], margin: float) -> bool:
    """Unless a slowdown already shows, one pair goes on for longer. What that one finds late is checked once more."""
    if not pairs or pairs[-1].baseline.typical > SLOWEST_LONG_CALL:
        return False
    if long := [pair for pair in pairs if pair.long]:
        return len(long) == 1 and bool(verdicts.changing_late(pairs, margin))
    return statistics.median(map(verdicts.typical_log_ratio, pairs)) <= math.log1p(margin)


def choose(
    seconds: dict[Which, float],
    earlier: Sequence[Pair],
    allowance: float,
    ranks: int,
    long: bool,
    alike: bool,
    may_prefetch: bool = False,
    overlaps: dict[Which, float] | None = None,
) -> Pace:
    """Fit a pair's turns into about `allowance` seconds, given each side's time per call.

    `alike` gives both sides the same number of calls, however far apart their times are. `overlaps` is given for
    work that a device queues, and has what each side's wait at the end of a block can add.
    """
    length = RANK_TURN_SECONDS if ranks > 1 else DEVICE_TURN_SECONDS if overlaps else TURN_SECONDS
    slowest, fastest = max(seconds.values()), min(seconds.values())
    alike = alike or slowest < 2 * fastest
    counts = {which: max(1, round(length / max(slowest if alike else seconds[which], 2e-8))) for which in SIDES}
    turn = {which: _turn(counts[which], ranks) for which in SIDES}
    if overlaps:
        turn = _unbroken_turns(counts, seconds, overlaps, allowance, alike)
    round_seconds = max(sum(turn[which].total * seconds[which] for which in SIDES), 1e-9)
    least_calls = _calls_to_meet_stalls(earlier)
    if may_prefetch:
        # A queue that was full at the start takes many calls to drain.
        least_calls = max(least_calls, THOROUGH_CALLS)
    if long:
        least_calls = max(least_calls, THOROUGH_CALLS, min(LONG_CALLS, LONG_SECONDS / max(slowest, 1e-9)))
        allowance *= 2
    elif is_large(slowest / max(fastest, 1e-9)) and not least_calls:
        allowance = min(allowance, 2.0 if ranks > 1 else 0.2)
    wanted = max(_best_turns(earlier, round_seconds), math.ceil(least_calls / min(t.total for t in turn.values())))
    return Pace(turn, max(1, min(wanted, int(allowance / round_seconds))))


def _turn(calls: int, ranks: int) -> Turn:
    blocks = 1 if ranks > 1 else min(calls, MAX_BLOCKS)
    return Turn(blocks, round(calls / blocks))


def _unbroken_turns(
    counts: dict[Which, int], seconds: dict[Which, float], overlaps: dict[Which, float], allowance: float, alike: bool
) -> dict[Which, Turn]:
    """A wait keeps the host from running ahead of the device, so a turn is one block, and a long one."""
    needed = {which: timing.calls_to_overlap(seconds[which], overlaps.get(which, 0)) for which in SIDES}
    turns = {}
    for which in SIDES:
        slowest = max(seconds.values()) if alike else seconds[which]
        affordable = max(FEWEST_UNBROKEN, int(allowance / 2 / slowest))
        calls = max(counts[which], min(max(needed.values()) if alike else needed[which], affordable))
        turns[which] = Turn(1, calls, limit=4 * calls * seconds[which])
    return turns


def _best_turns(earlier: Sequence[Pair], round_seconds: float) -> int:
    """More turns average out a turn's noise, and more pairs a pair's luck. The balance is Kalibera and Jones's."""
    ratios = [turns for turns in map(verdicts.turn_log_ratios, earlier) if len(turns) > 1]
    if not ratios:
        return USUAL_TURNS
    noise = statistics.median(statistics.pvariance(turns) * len(turns) / (len(turns) - 1) for turns in ratios)
    luck = LEAST_LUCK**2
    if len(ratios) > 2:
        between = statistics.variance(map(statistics.median, ratios))
        luck = max(luck, between - noise / statistics.median(map(len, ratios)))
    set_up = statistics.median(pair.seconds - pair.timed_seconds for pair in earlier)
    best = math.sqrt(max(set_up, 0) / round_seconds * noise / luck)
    # The noise is known only roughly, so the turns get at least twice as long as the set-up, if they are few.
    least = min(USUAL_TURNS, max(2, 2 * set_up / round_seconds))
    return round(min(MOST_TURNS, max(least, best)))


def _calls_to_meet_stalls(earlier: Sequence[Pair]) -> float:
    """Return enough calls for two of the stalls that the longest pair met, or 0 if it met none."""
    longest = max(earlier, key=lambda pair: (pair.long, pair.calls), default=None)
    if longest is None or not verdicts.has_stalls(longest):
        return 0
    typical = verdicts.typical_log_ratio(longest)
    stalls = sum(abs(ratio - typical) > math.log(2) for ratio in verdicts.turn_log_ratios(longest))
    return max(THOROUGH_CALLS, 2 * longest.calls / stalls if stalls else 0)
