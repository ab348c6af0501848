"""An interval for a mean that is looked at after every sample, up to a known last one.

Each look is Student's t interval at one stricter level, as in Pocock's group sequential design. Looks from the
Mth sample to the Nth err about 1 + c ln(N / M) times as often as a single look. The form of c is fitted to
simulations, which `tests/test_statistics.py` repeats.
"""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# With fewer, a workload that is fast or slow by luck would too often show the same luck every time.
FEWEST = 4
# Most verdicts come early, so the looks up to this one keep most of the error rate however far the horizon is.
EARLY, EARLY_SHARE = 16, 0.85


class Interval(NamedTuple):
    centre: float
    radius: float

    @property
    def low(self) -> float:
        return self.centre - self.radius

    @property
    def high(self) -> float:
        return self.centre + self.radius

    def widened(self, by: float) -> "Interval":
        return Interval(self.centre, self.radius + by)


class Looks(NamedTuple):
    """The chance of any miss, over all the looks up to the sample numbered `horizon`."""

    alpha: float
    horizon: int
    # The first look.
    fewest: int = FEWEST

    def share(self, part: float) -> "Looks":
        return self._replace(alpha=self.alpha * part)

    def radius(self, deviation: float, count: int) -> float:
        alpha, first, last = self.alpha, self.fewest, max(self.horizon, count, self.fewest)
        if count > EARLY:
            alpha, first = alpha * (1 - EARLY_SHARE), EARLY
        elif last > EARLY:
            alpha, last = alpha * EARLY_SHARE, EARLY
        inflation = 1 - 0.85 * math.log(alpha) * math.log(last / first)
        return _t_quantile(alpha / inflation, count - 1) * deviation / math.sqrt(count)


def interval(values: Sequence[float], looks: Looks) -> Interval:
    centre = statistics.fmean(values)
    if len(values) < looks.fewest:
        return Interval(centre, math.inf)
    deviation = math.sqrt(sum((value - centre) ** 2 for value in values) / (len(values) - 1))
    return Interval(centre, looks.radius(deviation, len(values)))


def fixed_interval(values: Sequence[float], alpha: float) -> Interval:
    """Student's own interval, for values that are looked at once."""
    error = statistics.stdev(values) / math.sqrt(len(values))
    return Interval(statistics.fmean(values), _t_quantile(alpha, len(values) - 1) * error)


@functools.lru_cache(4096)
def _t_quantile(alpha: float, freedom: int) -> float:
    """Return the t that is exceeded, either way, with the chance `alpha`."""
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_within(middle, freedom) < 1 - alpha else (low, middle)
    return math.tan(high) * math.sqrt(freedom)


def _t_within(angle: float, freedom: int) -> float:
    """The chance of |t| < tan(angle) sqrt(freedom), by the finite series for whole degrees of freedom."""
    is_odd = freedom % 2
    term, total = math.cos(angle) if is_odd else 1.0, 0.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if is_odd else math.sin(angle) * total
