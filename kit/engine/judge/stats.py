"""An interval for a mean that is looked at after every sample, up to a known last one.

Each look is Student's t interval at one stricter level, as in Pocock's group sequential design. Looks from the
Mth sample to the Nth err about 1 + c ln(N / M) times as often as a single look. The form of c is fitted to
simulations, which `tests/test_statistics.py` repeats.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from kit.base.student import Interval, t_quantile

# With fewer, a workload that is fast or slow from one process to the next would too often be the same every time.
MIN_SAMPLES = 4
# Most verdicts come early, so the looks up to this one keep most of the error rate however far the horizon is.
EARLY, EARLY_SHARE = 16, 0.85


class Looks(NamedTuple):
    """The chance of any miss, over all the looks up to the sample numbered `horizon`."""

    alpha: float
    horizon: int
    # The first look.
    first_look: int = MIN_SAMPLES

    def share(self, part: float) -> "Looks":
        return self._replace(alpha=self.alpha * part)

    def radius(self, deviation: float, count: int) -> float:
        alpha, first, last = self.alpha, self.first_look, max(self.horizon, count, self.first_look)
        if count > EARLY:
            alpha, first = alpha * (1 - EARLY_SHARE), EARLY
        elif last > EARLY:
            alpha, last = alpha * EARLY_SHARE, EARLY
        inflation = 1 - 0.85 * math.log(alpha) * math.log(last / first)
        return t_quantile(alpha / inflation, count - 1) * deviation / math.sqrt(count)


def interval(values: Sequence[float], looks: Looks) -> Interval:
    centre = statistics.fmean(values)
    if len(values) < looks.first_look:
        return Interval(centre, math.inf)
    deviation = math.sqrt(sum((value - centre) ** 2 for value in values) / (len(values) - 1))
    return Interval(centre, looks.radius(deviation, len(values)))
