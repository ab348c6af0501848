"""A triage's headline, its plot, and the table of its claims."""

import re
from collections import Counter
from typing import get_args

from kit.base.figures import METRIC_NAMES, clipped, count, listed, opening, span, times
from kit.features.signals.keys import read_claim
from kit.features.signals.labelling import is_elsewhere, measured_as
from kit.model.comparison import Metric
from kit.model.result import Label, Result, TriagedClaim
from kit.model.section import Columns, Plot, Section, Table
from kit.report.answers import shifts
from kit.report.view import MAX_ROWS
from kit.report.wording.naming import side_name

LABELS = get_args(Label)
COLUMNS: Columns = {
    "Test": "text",
    "Label": "label",
    "Here": "label",
    "Claimed": "figure",
    "Measured": "figure",
    "Interval": "detail",
}
MAX_PLOTTED = 3000
MOVED = ("regressed", "improved")
_UNMEASURED = Metric(verdict="inconclusive")
# The labels of a run on another device, which can confirm nothing.
_HERE: dict[Label, str] = {
    "confirmed": "{verdict} as claimed",
    "contradicted": "{verdict} against the claim",
    "not reproduced": "did not move as claimed",
    "inconclusive": "stayed inconclusive",
}


def verdict(result: Result) -> Section:
    return Section(headline=f"{_tally(result)} {_finding(result)}".strip(), link=result.signal.get("issue", ""))


def answers(result: Result) -> dict[str, str]:
    """Give what the headline leaves out."""
    sides = {f"{side_name(result, c, 'candidate')} against {side_name(result, c, 'baseline')}" for c in result.main}
    said = {"Compared": f"{listed(sorted(sides))}." if sides else ""}
    if _elsewhere(result):
        said[f"On the {_device(result).upper()}"] = f"Of the claims that ran, {listed(_moves(result.claims), 6)}."
    if all(claim.label == "not run" for claim in result.claims):
        reasons = Counter(clipped(claim.reason, 100).rstrip(".") for claim in result.claims).most_common(3)
        said["Not run"] = " ".join(f"{count(number, 'claim')}: {reason}." for reason, number in reasons)
    worse, stand_ins = _regressed(result.claims), _stand_ins(result)
    names = [f"{clipped(claim.test, 100)} ({times((claim.measured or _UNMEASURED).ratio)})" for claim in worse]
    if number := sum(read_claim(claim.test).model in stand_ins for claim in worse):
        share = "That" if not worse[1:] else "All of these" if number == len(worse) else f"{number:,} of these"
        said["Regressed"] = f"{listed(names, 3)}. {share} ran on the kit's stand-in, not on TorchBench's own model."
    elif worse[1:]:
        said["Regressed"] = f"{listed(names, 3)}."
    if suspects := _may_be_worse(result):
        said["May be worse"] = f"{listed(suspects, 3)}. That is not proven: run each alone."
    return said


def _moves(claims: list[TriagedClaim]) -> list[str]:
    """Count what happened on another device, which can confirm nothing."""
    moves: Counter[str] = Counter()
    for claim in sorted(claims, key=lambda claim: LABELS.index(claim.label)):
        if claim.label in _HERE:
            moves[_HERE[claim.label].format(verdict=(claim.measured or _UNMEASURED).verdict)] += 1
    return [f"{number:,} {words}" for words, number in moves.items()]


def _may_be_worse(result: Result) -> list[str]:
    """Name the claims without a verdict whose whole interval is above 1, and whose ratio is beyond the margin.

    A triage leaves a case once its claim is ruled out, which may be before such a change is proven.
    """
    notable = 1 + max((comparison.margin for comparison in result.main), default=0)
    undecided = [(c.test, c.measured) for c in result.claims if c.measured and c.measured.verdict == "inconclusive"]
    return [
        f"{clipped(test, 100)} ({times(metric.ratio)}, interval {span(metric)})"
        for test, metric in sorted(undecided, key=lambda entry: -(entry[1].ratio or 1))
        if (metric.low or 0) > 1 and (metric.ratio or 1) > notable
    ]


def _device(result: Result) -> str:
    return next((comparison.device for comparison in result.main if comparison.pairs), "")


def _elsewhere(result: Result) -> list[str]:
    """Return the devices of the claims that were measured on another."""
    tried, device = [read_claim(claim.test) for claim in result.claims if claim.label != "not run"], _device(result)
    return sorted({str(claim.device).upper() for claim in tried if is_elsewhere(claim, device)})


def _tally(result: Result) -> str:
    """A run on another device confirms nothing, so it says only what happens there."""
    counts, claims = Counter(claim.label for claim in result.claims), count(len(result.claims), "claim")
    if not (elsewhere := _elsewhere(result)):
        parts = [f"{counts[label]:,} {label}" for label in LABELS if counts[label] or label == "confirmed"]
        return f"Of {claims}: {listed(parts, 5)}."
    ran = f"{len(result.claims) - counts['not run']:,} of {claims} ran on the {_device(result).upper()} instead"
    return f"Nothing ran on {listed(elsewhere)}: {ran}{', and the rest not at all' * bool(counts['not run'])}."


def _regressed(claims: list[TriagedClaim]) -> list[TriagedClaim]:
    worse = [claim for claim in claims if claim.measured and claim.measured.verdict == "regressed"]
    return sorted(worse, key=lambda claim: -((claim.measured or _UNMEASURED).ratio or 1))


def _finding(result: Result) -> str:
    """A figure that rose everywhere says more than the few cases in which its interval was narrow enough."""
    tallies, worse = shifts.tallies(result), _regressed(result.claims)
    if shifted := next((tally for tally in tallies if tally.has_shifted), None):
        share = "all" if len(shifted.risen) == len(shifted.figures) else f"{len(shifted.risen):,} of the"
        rise = f"{METRIC_NAMES[shifted.name]} rose in {share} {len(shifted.figures):,} cases measured."
        if not worse:
            return f"No claimed figure was shown to regress, but {rise}"
        others = [claim for claim in worse if measured_as(claim.metric) != shifted.name]
        return opening(rise) + f" {count(len(others), 'claim')} about other figures regressed." * bool(others)
    if worse:
        worst = f"{clipped(worse[0].test, 100)} ({times((worse[0].measured or _UNMEASURED).ratio)})"
        return f"{len(worse):,} regressed here{', most of all' if worse[1:] else ':'} {worst}."
    if not any(claim.measured for claim in result.claims):
        return "Nothing was measured." if all(claim.label == "not run" for claim in result.claims) else ""
    names = listed([METRIC_NAMES[tally.name] for tally in tallies]) if tallies else ""
    return "No claimed figure was shown to regress" + (f", but {names} regressed in some cases." if names else ".")


def _stand_ins(result: Result) -> set[str]:
    """Return the models that the checkout could not build, by the list that the workers were given."""
    models: set[str] = set()
    for step in result.plan.steps:
        if found := re.search(r"^SHAPES = (.+)", step.workload.neighbours.get("tb_found.py", ""), re.MULTILINE):
            models |= {case["model"] for case in step.cases if f"{case['model']!r}:" not in found[1]}
    return models


def sweep(result: Result) -> list[Section]:
    def place(claim: TriagedClaim) -> tuple[float, int, float]:
        regression = claim.measured.ratio if claim.measured and claim.measured.verdict == "regressed" else 0
        return -(regression or 0), LABELS.index(claim.label), -abs(claim.delta or 0)

    rows, stand_ins = [], _stand_ins(result)
    for claim in sorted(result.claims, key=place)[:MAX_ROWS]:
        claimed, measured = None if claim.delta is None else 1 + claim.delta, claim.measured or _UNMEASURED
        is_stand_in = claim.measured and stand_ins and read_claim(claim.test).model in stand_ins
        reason = "; ".join(
            filter(None, [clipped(claim.reason, 200), "on the kit's stand-in model" if is_stand_in else ""])
        )
        name = f"{clipped(claim.test, 200)}\n{reason}"
        here = "" if measured.verdict == "inconclusive" else measured.verdict
        rows.append([name, claim.label, here, times(claimed), times(measured.ratio), span(measured)])
    sections = [Section(title="Every claim", table=Table(columns=COLUMNS, rows=rows))]
    if any(claim.measured for claim in result.claims):
        sections.append(Section(title="Claimed against measured", plot=_plot(result.claims)))
    return sections


def _plot(claims: list[TriagedClaim]) -> Plot:
    # In the order of the plot's colours.
    points: dict[str, list[tuple[float, float]]] = {word: [] for word in (*MOVED, "unchanged", "inconclusive")}
    for claim in claims[:MAX_PLOTTED]:
        if claim.measured and claim.measured.ratio and claim.measured.verdict in points:
            points[claim.measured.verdict].append((max(0.01, 1 + (claim.delta or 0)), claim.measured.ratio))
    caption = "Marks say what was measured. A claim that holds lies on the dotted line. The grey bands are the margin."
    return Plot(kind="ratios", x="claimed", y="measured", series=points, caption=caption)
