"""What a sweep's rows show together, and no single one does."""

import statistics
from typing import NamedTuple

from kit.model.comparison import Metric
from kit.model.result import Result

# A figure has shifted if it rose in this share of at least this many cases, and typically by more than the margin.
MIN_SHARE, MIN_CASES = 0.9, 10


class Tally(NamedTuple):
    """One metric, in every case that has a ratio for it."""

    name: str
    figures: list[Metric]
    margin: float

    @property
    def regressed(self) -> list[Metric]:
        return [metric for metric in self.figures if metric.verdict == "regressed"]

    @property
    def risen(self) -> list[Metric]:
        return [metric for metric in self.figures if (metric.ratio or 1) > 1]

    @property
    def typical(self) -> float:
        return statistics.median(metric.ratio or 1 for metric in self.figures)

    @property
    def has_shifted(self) -> bool:
        return len(self.risen) >= max(MIN_CASES, MIN_SHARE * len(self.figures)) and self.typical > 1 + self.margin


def tallies(result: Result) -> list[Tally]:
    """Return the metrics that regressed anywhere or rose nearly everywhere, those that were asked about first."""
    main = result.main
    by_name: dict[str, list[Metric]] = {comparison.main_metric: [] for comparison in main}
    for comparison in main:
        for name, metric in comparison.metrics.items():
            if metric.ratio and metric.unit != "%" and name != "event_time":
                by_name.setdefault(name, []).append(metric)
    every = (Tally(name, figures, main[0].margin) for name, figures in by_name.items() if figures)
    # The imports' memory is the same in every case, and decides none.
    return [tally for tally in every if tally.has_shifted or (tally.regressed and tally.name != "import_memory")]
