"""Student's t interval for a mean."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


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


def fixed_interval(values: Sequence[float], alpha: float) -> Interval:
    """Student's own interval, for values that are looked at once."""
    error = statistics.stdev(values) / math.sqrt(len(values))
    return Interval(statistics.fmean(values), t_quantile(alpha, len(values) - 1) * error)


@functools.lru_cache(4096)
def t_quantile(alpha: float, freedom: int) -> float:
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
