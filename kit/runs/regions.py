"""Write what a script's regions show into the result: beside the whole script, or as comparisons of their own."""

from typing import Any

from kit.bench.regions import ScriptSeries
from kit.bench.series import Series
from kit.model.comparison import Comparison, RegionFigures
from kit.model.result import Result

# The role of a whole script whose regions decide.
WHOLE = "script"
_SHARED = {"baseline", "candidate", "step", "metric", "margin", "ranks", "threads", "device", "method", "why_apart"}
_SHARED |= {"environments", "imported", "horizon", "extensions", "amendment"}


def figures(series: Series) -> list[RegionFigures]:
    parts = series.parts if isinstance(series, ScriptSeries) else []
    return [RegionFigures(region=part.region, time=part.deciding) for part in parts if part.region]


def comparisons(whole: Comparison, series: Series, role: str) -> list[tuple[Comparison, Series]]:
    """Return a new comparison for each region, if the regions decide."""
    if not (isinstance(series, ScriptSeries) and series.regions_decide):
        return []
    shared = {name: getattr(whole, name) for name in _SHARED}
    found = []
    for number, part in enumerate(series.parts):
        own: Any = {"case": part.case, "region": part.region, "alpha": part.alpha, "key": f"{whole.key}/{number}"}
        judged: Any = {"pairs": part.pairs, "metrics": {"time": part.deciding}, "verdict": part.verdict}
        found.append((Comparison(role=role, **shared, **own, **judged), part))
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
    """Return the region that changed most, or the whole script if it has none that decide."""
    order = ("unchanged", "inconclusive", "improved", "regressed")

    def gravity(region: Comparison) -> tuple[int, float]:
        ratio = region.ratio or 1
        return order.index(region.verdict), 1 / ratio if region.verdict == "improved" else ratio

    return max(of(result, whole), key=gravity, default=whole)
