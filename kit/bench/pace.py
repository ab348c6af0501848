"""How many calls and turns a pair gets."""

import math
from dataclasses import dataclass

from kit.model.comparison import SIDES, Which
from kit.worker.messages import Turn

# Shorter turns pair more closely with their neighbours, until waking up starts to count.
TURN_SECONDS = 0.01
# Ranks contend through the scheduler, whose time slices need a longer turn to show.
RANK_TURN_SECONDS = 0.15
USUAL_TURNS = 20
# With fewer calls, a fork may never reach a stall that comes on every 20th.
THOROUGH_CALLS = 40
MAX_BLOCKS = 4


def _turn(calls: int, ranks: int) -> Turn:
    blocks = 1 if ranks > 1 else min(calls, MAX_BLOCKS)
    return Turn(blocks, round(calls / blocks))


@dataclass(frozen=True)
class Pace:
    turn: dict[Which, Turn]
    turns: int


def choose(seconds: dict[Which, float], allowance: float, ranks: int, thorough: bool, alike: bool) -> Pace:
    """Fit a pair's turns into about `allowance` seconds, given each side's time per call.

    `alike` gives both sides the same number of calls, however far apart their times are.
    """
    length = RANK_TURN_SECONDS if ranks > 1 else TURN_SECONDS
    slowest, fastest = max(seconds.values()), min(seconds.values())
    alike = alike or slowest < 2 * fastest
    counts = {which: max(1, round(length / max(slowest if alike else seconds[which], 2e-8))) for which in SIDES}
    turn = {which: _turn(counts[which], ranks) for which in SIDES}
    round_seconds = sum(turn[which].total * seconds[which] for which in SIDES)
    wanted = max(USUAL_TURNS, math.ceil(THOROUGH_CALLS / min(counts.values())) if thorough else 0)
    if slowest > 1.5 * fastest:
        # A large change needs more pairs, not sharper ones.
        allowance = min(allowance, 2.0 if ranks > 1 else 1.0)
    fewest = 1 if round_seconds > 4 else 2
    return Pace(turn, max(fewest, min(wanted, int(allowance / max(round_seconds, 1e-9)))))
