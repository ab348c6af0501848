"""The one judge: a pure function from all of a case's samples to its verdict. Nothing changes a verdict afterwards.

Each interval holds at 95% for its own figure. One that has cleared the margin, but not yet at the stricter level that
all figures and cases share, is stretched back to the margin. A script's regions divide the main figure's share. The
region that leads is the most regressed, or else an undecided one, or else the most improved. `region_time` speaks
against reassurance only if it seems over 25% worse, and `script_time` is judged only if both sides make the same passes
through the script.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kit.engine.judge import alerts, audit, load, metrics
from kit.engine.judge.alerts import Alert
from kit.engine.judge.stats import Looks
from kit.model.comparison import CURED_BY_TIME, Metric, RegionFigures, Verdict, Which
from kit.model.plan import Audit
from kit.model.samples import Pair, narrowed
from kit.model.workload import Region

# Each further metric's share of the chance of a false alarm. The main one has the rest.
FURTHER_SHARE = 0.07
REASSURING: tuple[Verdict, ...] = ("unchanged", "improved")


@dataclass(frozen=True)
class Terms:
    # The metrics that decide. The first is the main one: the others need only not speak against it.
    figures: tuple[str, ...]
    margin: float
    # The level of each interval, and the stricter one that the case's alarms share.
    looks: Looks
    alarm_looks: Looks
    audit: Audit = "full"
    counts_imports: bool = True
    # A script's regions that get a verdict, and those too small for one unless they have become much slower.
    regions: Sequence[Region] = ()
    small_regions: Sequence[Region] = ()
    regions_decide: bool = False
    cores: int = 1
    # Whether the sides have fewer threads than they would by themselves, because the machine is busy.
    threads_capped: bool = False
    labels: dict[Which, str] = field(default_factory=lambda: {"baseline": "the baseline", "candidate": "the candidate"})


class Figure(NamedTuple):
    """One metric, of the whole workload or of a region."""

    name: str
    metric: Metric
    # Whether its estimate is worse than its margin allows.
    seems_worse: bool = False
    # If plain loops contradict it, how high they say that the time's ratio may be.
    contradiction: float | None = None
    region: Region | None = None


@dataclass(frozen=True)
class Judgement:
    """`lead` is the figure that the verdict is about, and `main` the main metric or its gravest region."""

    verdict: Verdict
    lead: Figure
    main: Figure
    metrics: dict[str, Metric] = field(default_factory=dict)
    regions: list[RegionFigures] = field(default_factory=list)
    # The further figures whose estimate is worse than the margin.
    seems_worse: list[str] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    # What the figures gave, where an alert stands against it.
    withheld: Verdict | None = None
    # The cores that other programs used, if that makes the machine busy.
    load: float | None = None
    # Where plain loops contradict the pairs only by being evenly slower, their highest ratio.
    loop_ratio: float | None = None


def judge(pairs: Sequence[Pair], loops: Sequence[Pair], terms: Terms) -> Judgement:
    """`pairs` were measured by the quickest method, and `loops` as plain loops."""
    main_name = terms.figures[0]
    nothing = Figure(main_name, Metric(verdict="inconclusive"))
    if not pairs:
        return Judgement("inconclusive", nothing, nothing)
    if not terms.counts_imports:
        pairs, loops = (list(map(metrics.without_imports, samples)) for samples in (pairs, loops))
    every_pair, pairs = pairs, load.undisturbed(pairs, terms.cores)
    main_share = 1 - FURTHER_SHARE * (len(terms.figures) - 1)
    whole = {
        name: figure
        for name in ("time", *metrics.UNITS, "growth")
        if (figure := _figure(name, pairs, loops, terms, main_share if name == main_name else FURTHER_SHARE))
    }
    are_main = terms.regions_decide or main_name == "region_time"
    regions, slower_small = _regions(pairs, loops, terms, main_share if are_main else FURTHER_SHARE)
    if not terms.regions_decide and (regions or slower_small):
        whole["region_time"] = _worst_region([*regions, *slower_small])
    further = [whole[name] for name in terms.figures[1:] if name in whole]
    mains = [whole.get(main_name, nothing)]
    if terms.regions_decide and regions:
        # Where there is a steady step it decides, and the rest of the script need only not speak against it.
        steady = [figure for figure in regions if figure.region and figure.region.is_steady_step]
        others = [figure for figure in regions if figure not in steady] if steady else []
        mains, further = steady or regions, others + slower_small + further
    main = max(mains, key=_gravity)
    lead = _lead(main, further)

    raised = alerts.about(every_pair, loops, lead.metric, terms.labels)
    if lead.metric.unit == "s" and main.region is None:
        raised += alerts.about_hash_seeds(pairs)
    raised += _about_the_audit([*mains, *further], pairs, loops, terms)
    if lead.metric.unit == "s" and load.could_turn_ratio(pairs, terms.cores, terms.margin):
        raised.append(alerts.about_load(pairs, terms.cores))
    if terms.threads_capped and lead.metric.unit == "s" and lead.metric.verdict != "regressed":
        raised.append(alerts.about_capped_threads())
    if lead.metric.verdict == "regressed":
        raised = [alert for alert in raised if alert.doubt not in CURED_BY_TIME]
    voided = {verdict for alert in raised for verdict in alert.voids}

    def final(figure: Figure) -> Figure:
        decides = figure is lead or any(figure is one for one in (*mains, *(regions if terms.regions_decide else ())))
        if decides and figure.metric.verdict in voided:
            return figure._replace(metric=figure.metric.model_copy(update={"verdict": "inconclusive"}))
        return figure

    loop_ratio = _highest_contradiction([*mains, *further])
    in_order = sorted([*regions, *slower_small], key=lambda figure: figure.region.lines if figure.region else ())
    return Judgement(
        verdict=final(lead).metric.verdict,
        lead=final(lead),
        main=main,
        metrics={name: final(figure).metric for name, figure in whole.items()},
        regions=[
            RegionFigures(region=figure.region, time=final(figure).metric) for figure in in_order if figure.region
        ],
        seems_worse=[figure.name for figure in further if figure.seems_worse],
        alerts=raised,
        withheld=lead.metric.verdict if lead.metric.verdict in voided else None,
        load=round(load.mean_load(pairs), 1) if load.is_busy(pairs, terms.cores, terms.margin) else None,
        loop_ratio=None if loop_ratio == math.inf else loop_ratio,
    )


def _gravity(figure: Figure) -> tuple[int, float]:
    """Rank a script's regions, for the headline, the stop rule and every follow-up alike."""
    verdict, ratio = figure.metric.verdict, figure.metric.ratio or 1
    rank = ("unchanged", "improved", "inconclusive", "regressed").index(verdict)
    return rank, 1 / ratio if verdict == "improved" else ratio


def _worst_region(regions: Sequence[Figure]) -> Figure:
    """Regions that do not decide count as one figure. Among many, one always seems a little worse by chance."""
    worst = max(regions, key=lambda figure: (figure.metric.verdict == "regressed", figure.metric.ratio or 1))
    is_far_worse = worst.seems_worse and math.log(worst.metric.ratio or 1) > metrics.TOTAL_BOUND
    return Figure("region_time", worst.metric, is_far_worse, _highest_contradiction(regions))


def _highest_contradiction(figures: Sequence[Figure]) -> float | None:
    return max((figure.contradiction for figure in figures if figure.contradiction), default=None)


def _lead(main: Figure, further: Sequence[Figure]) -> Figure:
    """Any regression leads. Reassurance stands only if no further figure seems worse."""
    if regressed := [figure for figure in (main, *further) if figure.metric.verdict == "regressed"]:
        # The peak of memory that grows is only a matter of how many calls were made.
        leaks = [figure for figure in regressed if figure.name == "growth" and regressed[0].metric.unit == "MiB"]
        return (leaks or regressed)[0]
    against = [figure for figure in further if figure.seems_worse and figure.metric.verdict == "inconclusive"]
    return against[0] if against and main.metric.verdict in REASSURING else main


def _regions(
    pairs: Sequence[Pair], loops: Sequence[Pair], terms: Terms, share: float
) -> tuple[list[Figure], list[Figure]]:
    """Return a figure for each region, and for each small one that seems worse."""
    large, small = [], []
    share /= len(terms.regions) + len(terms.small_regions) or 1
    for region in (*terms.regions, *terms.small_regions):
        own, plain = (
            [narrowed(pair, region) for pair in samples if region.key in pair.regions] for samples in (pairs, loops)
        )
        if figure := _figure("time", own, plain, terms, share, is_small=region not in terms.regions):
            if region in terms.regions:
                large.append(figure._replace(region=region))
            elif figure.seems_worse or figure.contradiction:
                small.append(figure._replace(region=region))
    return large, small


def _figure(
    name: str, pairs: Sequence[Pair], loops: Sequence[Pair], terms: Terms, share: float, is_small: bool = False
) -> Figure | None:
    """Judge one metric by the pairs. Plain loops that contradict them overrule them once they have a verdict."""
    margin = math.log1p(terms.margin)
    if name == "growth":
        return _growth(loops, terms, share)
    if not pairs or (name == "first_call" and pairs[0].once and name != terms.figures[0]):
        return None
    if is_small:
        margin = metrics.with_floor(max(margin, metrics.TOTAL_BOUND), metrics.time(pairs, margin, terms.looks))
    counted = [pair for pair in pairs if not pair.screening]

    def by_pairs(looks: Looks) -> Metric | None:
        samples = counted or pairs
        return metrics.time(samples, margin, looks) if name == "time" else metrics.single(name, samples, margin, looks)

    if (metric := _with_strict_alarm(by_pairs, terms, share)) is None:
        return None
    metric.at_least = metric.unit == "s" and any(pair.candidate.cut_off for pair in pairs)
    if not counted:
        metric.verdict, metric.low, metric.high = "inconclusive", None, None
    if metric.unit == "%":
        return Figure(name, metric)
    floored = margin if name == "time" else metrics.with_floor(margin, metric)
    shortcut = metric

    def by_loops(looks: Looks) -> Metric | None:
        if name == "time":
            return audit.time(loops, shortcut, margin, looks)
        return metrics.single(name, loops, margin, looks)

    is_audited = bool(loops) and metric.verdict != "regressed"
    contradiction = audit.contradiction(name, pairs, loops, metric, floored) if is_audited else None
    follows_loops = terms.audit == "loops"
    plain = _with_strict_alarm(by_loops, terms, share) if loops and (contradiction or follows_loops) else None
    if plain and (follows_loops or plain.verdict in ("regressed", "unchanged")):
        metric, contradiction = plain.model_copy(update={"plain": True}), None
    elif follows_loops and name == terms.figures[0]:
        # The pairs cannot see what is being followed.
        metric = Metric(verdict="inconclusive", unit=metric.unit, baseline=metric.baseline, candidate=metric.candidate)
    return Figure(name, metric, math.log(metric.ratio or 1) > floored, contradiction)


def _growth(loops: Sequence[Pair], terms: Terms, share: float) -> Figure | None:
    margin = math.log1p(terms.margin)
    by_metric = {"host_memory": ["host_growth"], "gpu_memory": ["gpu_growth"]}
    places = by_metric.get(terms.figures[0], ["host_growth", "gpu_growth"])
    if (metric := _with_strict_alarm(lambda looks: metrics.growth(loops, places, margin, looks), terms, share)) is None:
        return None
    # A leak is in every loop, and a heap that happened to grow is not.
    typical = statistics.median_low(metrics.growth_log_ratio(loop, loops, places) for loop in loops)
    seems_worse = typical > metrics.growth_margin(loops, places, margin)
    is_unsettled = seems_worse and metric.verdict != "regressed" and terms.figures[0] != "growth"
    return Figure("growth", metric, seems_worse, contradiction=math.inf if is_unsettled else None)


def _with_strict_alarm(measure: Callable[[Looks], Metric | None], terms: Terms, share: float) -> Metric | None:
    """An interval holds for its own figure. Only an alarm must meet the level that all figures and cases share."""
    metric = measure(terms.looks)
    strict_looks = terms.alarm_looks.share(share)
    if metric is None or metric.verdict not in ("regressed", "improved") or strict_looks == terms.looks:
        return metric
    strict = measure(strict_looks)
    if strict and strict.verdict == metric.verdict:
        return strict
    limit = 1 + terms.margin
    reaching = {"low": limit} if metric.verdict == "regressed" else {"high": 1 / limit}
    return metric.model_copy(update={"verdict": "inconclusive", **reaching})


def _about_the_audit(
    figures: Sequence[Figure], pairs: Sequence[Pair], loops: Sequence[Pair], terms: Terms
) -> list[Alert]:
    if terms.audit == "none":
        return []
    if not loops:
        return [alerts.unaudited()]
    raised = [alerts.contradicted(figure.name, len(loops)) for figure in figures if figure.contradiction][:1]
    calls = max(loop.calls for loop in loops)
    if calls < audit.MIN_CALLS and (pairs[0].stopped or not pairs[0].once):
        raised.append(alerts.too_few_calls(calls))
    return raised
