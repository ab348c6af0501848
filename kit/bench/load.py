"""How much of the machine other programs use, and whether that could turn a ratio round."""

import contextlib
import math
import statistics
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import psutil

from kit.bench import machine
from kit.bench.processes import descendants
from kit.bench.team import Team
from kit.model.comparison import SIDES, Which
from kit.model.samples import Pair

# A machine is busy once other programs use this many cores, and this share of them all.
BUSY_CORES, BUSY_SHARE = 0.3, 0.15
# The machine's CPU time is counted in ticks, so each pair's share of it is off by about one.
TICK = 0.01
# Less than this in a whole comparison shows nothing.
MIN_OTHERS_SECONDS = 0.2
# A thread works if it uses this share of the CPU time that its side's busiest one does, and more than a tick or two.
WORKING_SHARE, MIN_WORKING_SECONDS = 0.1, 0.025


class LoadMeter:
    """Adds up, over the timed stretches of one pair, what other programs used and how many threads each side ran."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.others_seconds = 0.0
        self.working_threads: dict[Which, int] = {}
        self.cpu_seconds: dict[Which, float] = {}

    @contextlib.contextmanager
    def measuring(self, teams: Mapping[Which, Team]) -> Iterator[None]:
        before = {which: _cpu_seconds(team) for which, team in teams.items()}
        began, others = time.monotonic(), machine.busy_seconds() - time.process_time()
        yield
        self.seconds += time.monotonic() - began
        self.others_seconds += machine.busy_seconds() - time.process_time() - others
        for which, team in teams.items():
            old, new = before[which], _cpu_seconds(team)
            used = [seconds - old.threads.get(thread, 0) for thread, seconds in new.threads.items()]
            self.cpu_seconds[which] = max(0, new.total - old.total)
            # Threads and children that have ended leave only their sum, and may have been several.
            ended = self.cpu_seconds[which] - sum(used)
            least = max(MIN_WORKING_SECONDS, WORKING_SHARE * max([*used, ended]))
            self.working_threads[which] = sum(seconds >= least for seconds in [*used, ended, ended])
            self.others_seconds -= max(0, new.exact_total - old.exact_total)

    @property
    def load(self) -> float | None:
        """It can be below zero by a tick, which makes up for the pairs in which it is above by one."""
        return round(self.others_seconds / self.seconds, 2) if self.seconds else None


class _CpuTime(NamedTuple):
    """The totals are of a team and all that it has started. `total` is in whole ticks, as each live thread's is."""

    total: float
    exact_total: float
    threads: dict[tuple[int, int], float]


def _cpu_seconds(team: Team) -> _CpuTime:
    total = exact_total = 0.0
    threads: dict[tuple[int, int], float] = {}
    for pid in (pid for process in team.processes for pid in (process.pid, *descendants(process.pid))):
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            user, system, *of_children = process.cpu_times()[:4]
            total += user + system + sum(of_children)
            # A worker that lives for less than a tick would count as another program. This is clock_getcpuclockid.
            own = time.clock_gettime(~pid << 3 | 2) if sys.platform == "linux" else user + system
            exact_total += own + sum(of_children)
            threads |= {(pid, thread.id): thread.user_time + thread.system_time for thread in process.threads()}
    return _CpuTime(total, exact_total, threads)


def mean_load(pairs: Sequence[Pair]) -> float:
    """Return the cores that other programs used while these pairs were timed."""
    seconds = sum(pair.timed_seconds for pair in pairs)
    others = sum((pair.load or 0) * pair.timed_seconds for pair in pairs)
    return others / seconds if others > max(MIN_OTHERS_SECONDS, 3 * TICK * math.sqrt(len(pairs))) else 0


def working_threads(pairs: Sequence[Pair], which: Which) -> int:
    return statistics.median_high(getattr(pair, which).working_threads for pair in pairs)  # type: ignore[no-any-return]


def could_turn_ratio(pairs: Sequence[Pair], cores: int, margin: float) -> bool:
    """Say whether the load may have cost the baseline more than the candidate.

    Threads that wait for each other lose far more than their share when one has no core. One thread a side loses the
    same share on both, unless the baseline computes where the candidate waits.
    """
    load = mean_load(pairs)
    threads = max(working_threads(pairs, which) for which in SIDES)
    if load <= BUSY_CORES or threads <= cores - load:
        return False
    saved = (((p.baseline.cpu_time or 0) - (p.candidate.cpu_time or 0)) / max(p.baseline.mean, 1e-9) for p in pairs)
    is_as_slow = statistics.median(pair.candidate.mean / max(pair.baseline.mean, 1e-9) for pair in pairs) > 1 / 2
    return threads > 1 or (is_as_slow and statistics.median(saved) > max(margin, WORKING_SHARE))


def is_busy(pairs: Sequence[Pair], cores: int, margin: float) -> bool:
    return mean_load(pairs) > max(BUSY_CORES, BUSY_SHARE * cores) or could_turn_ratio(pairs, cores, margin)
