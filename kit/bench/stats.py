"""An interval for a mean that stays valid however often it is looked at.

This is the confidence sequence of the sequential t-test with a Gaussian mixture (arXiv 2310.03722).
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# The mixture's precision. Small values suit the few pairs that a large change needs.
PRECISION = 0.25


class Interval(NamedTuple):
    centre: float
    radius: float

    @property
    def low(self) -> float:
        return self.centre - self.radius

    @property
    def high(self) -> float:
        return self.centre + self.radius


def interval(values: Sequence[float], alpha: float) -> Interval:
    n = len(values)
    centre = statistics.fmean(values)
    weight = n + PRECISION
    q = (alpha**2 * PRECISION / weight) ** (1 / n)
    divisor = q * weight - PRECISION
    if divisor <= 0:
        return Interval(centre, math.inf)
    spread = math.sqrt(statistics.fmean((value - centre) ** 2 for value in values))
    return Interval(centre, spread * math.sqrt(weight * (1 - q) / divisor))
