"""A pair of whole scripts holds a pair for each of their regions."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from kit.bench.series import Series
from kit.model.comparison import SIDES, Metric, Which
from kit.model.samples import Pair, Sample
from kit.model.workload import Region
from kit.worker.messages import Span, State

MOST_TURNS = 100
MOST_REGIONS = 40
# A statement under this share of its script, or any stretch under this time, is no region beside larger ones.
LEAST_SHARE, LEAST_SECONDS = 0.02, 2e-5


def spans_of(ranks: Sequence[State]) -> dict[str, Span]:
    """The slowest rank is the time."""
    found: dict[str, Span] = {}
    for span in (Span(*fields) for rank in ranks for fields in rank.spans):
        key = f"{span.start} > {span.end}"
        found[key] = max(found.get(key, span), span, key=lambda each: statistics.fmean(each.seconds))
    return found


def paired(spans: dict[Which, dict[str, Span]]) -> dict[str, tuple[list[float], list[float]]]:
    """Set each pass against the same pass of the other side, since passes need not be alike."""
    found = {}
    for key, old in spans["baseline"].items():
        if (new := spans["candidate"].get(key)) and _is_same_pass(old, new):
            count = min(len(old.seconds), len(new.seconds))
            found[key] = _merged(old.seconds[:count]), _merged(new.seconds[:count])
    return found


def _is_same_pass(old: Span, new: Span) -> bool:
    """A loop may run over what a library offers, which differs by release. A temporary path differs by run."""
    return all(value == new.labels.get(name) or "/" in str(value) for name, value in old.labels.items())


def _merged(seconds: list[float]) -> list[float]:
    size = math.ceil(len(seconds) / MOST_TURNS)
    return [float(f"{statistics.fmean(seconds[at : at + size]):.5g}") for at in range(0, len(seconds), size)]


def worth_judging(spans: dict[Which, dict[str, Span]], are_chosen: bool) -> list[Span]:
    """Regions share the error rate, so those too small to matter are left out. `are_chosen` is by the script."""
    old, new = (spans[which] for which in SIDES)
    sizes = {key: max(sum(old[key].seconds), sum(new[key].seconds)) for key in paired(spans)}
    least = 0 if are_chosen else LEAST_SHARE * sum(sizes.values())
    ranked = sorted(sizes, key=lambda key: -sizes[key])
    matter = (key for key in ranked if sizes[key] >= max(least, LEAST_SECONDS * (old[key].kind != "statements")))
    kept = set(itertools.islice(matter, MOST_REGIONS)) or set(ranked[:1])
    return [span for key, span in old.items() if key in kept]


def narrowed(pair: Pair, region: Region) -> Pair:
    """Return the pair as if only this region had been timed."""
    samples: dict[str, Sample] = {
        which: Sample(
            **getattr(pair, which).model_dump(include={"cold", "threads", "tracebacks"}),
            first_call=seconds[0],
            turns=[[each] for each in seconds],
            calls=len(seconds),
        )
        for which, seconds in zip(SIDES, pair.regions[region.key], strict=True)
    }
    return pair.model_copy(update={**samples, "regions": {}})


@dataclass
class ScriptSeries(Series):
    """A series of whole scripts, with one more for each region. If the regions decide, it speaks for their leader."""

    regions: list[Region] = field(default_factory=list)
    regions_decide: bool = False

    def judge(self) -> None:
        super().judge()
        self.parts = [
            Series(
                case=region.case,
                margin=self.margin,
                alpha=self.alpha / len(self.regions),
                horizon=self.horizon,
                extensions=self.extensions,
                method=self.method,
                pairs=[narrowed(pair, region) for pair in self.pairs if region.key in pair.regions],
                region=region,
            )
            for region in self.regions
        ]

    @property
    def leader(self) -> Series | None:
        """The region that has changed most for the worse, or may have. While it is undecided, the script is."""
        order = {"regressed": 2, "inconclusive": 2, "unchanged": 1, "improved": 0}
        measured = [part for part in self.parts if part.pairs and self.regions_decide]
        return max(measured, key=lambda part: (order[part.verdict], part.ratio or 0), default=None)

    @property
    def deciding(self) -> Metric:
        return self.leader.deciding if self.leader else super().deciding

    @property
    def generation_is_sharp(self) -> bool:
        return self.leader.generation_is_sharp if self.leader else super().generation_is_sharp
