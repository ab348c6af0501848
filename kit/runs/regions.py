"""Write what a script's regions show into the result: beside the whole script, or as comparisons of their own."""

from kit.bench.regions import narrowed
from kit.bench.series import Series
from kit.model.comparison import Comparison
from kit.model.result import Result

# The role of a whole script whose verdict is about one of its regions.
WHOLE = "script"
_SHARED = {"baseline", "candidate", "step", "margin", "ranks", "threads", "device", "method", "why_apart", "load"}
_SHARED |= {"environments", "imported", "horizon", "extensions", "amendment", "alerts", "doubts"}


def comparisons(whole: Comparison, series: Series, role: str) -> list[Comparison]:
    """Return a new comparison for each region, if one of them leads. That one also has the script's other figures."""
    judgement = series.judgement
    if judgement.lead.region is None or whole.failure:
        return []
    found = []
    for number, figures in enumerate(judgement.regions):
        region = figures.region
        part = Comparison(role=role, **{name: getattr(whole, name) for name in _SHARED})
        part.case, part.region, part.key = region.case, region, f"{whole.key}/{number}"
        part.alpha = series.alpha / len(judgement.regions)
        part.pairs, part.loops = (
            [narrowed(pair, region) for pair in samples if region.key in pair.regions]
            for samples in (series.pairs, series.loops)
        )
        part.metrics, part.verdict = {"time": figures.time}, figures.time.verdict
        if region == judgement.lead.region:
            part.metrics = whole.metrics | part.metrics
            part.seems_worse = [name for name in whole.seems_worse if name != "time"]
            part.leads, part.judged, part.withheld = True, whole.judged, judgement.withheld
        found.append(part)
    return found


def put(result: Result, whole: Comparison, parts: list[Comparison], role: str) -> None:
    """Set the regions' comparisons in place of any earlier ones. Without them, the whole script has the role."""
    result.comparisons[:] = [each for each in result.comparisons if not each.key.startswith(f"{whole.key}/")]
    place = next(place for place, each in enumerate(result.comparisons) if each is whole)
    result.comparisons[place:place] = parts
    whole.role = WHOLE if parts else role


def of(result: Result, whole: Comparison) -> list[Comparison]:
    return [each for each in result.comparisons if each.key.startswith(f"{whole.key}/")] if whole.role == WHOLE else []


def leader(result: Result, whole: Comparison) -> Comparison:
    """Return the region that the judge has put first, or else the whole script."""
    return next((each for each in of(result, whole) if each.leads), whole)
