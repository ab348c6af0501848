"""A triage's headline, its plot, and the table of its claims."""

from collections import Counter
from typing import get_args

from kit.base.figures import count, listed, span, times
from kit.features.signals.keys import read_claim
from kit.features.signals.labelling import is_elsewhere
from kit.model.comparison import Metric
from kit.model.result import Label, Result, TriagedClaim
from kit.model.section import Columns, Plot, Section, Table
from kit.report.view import MAX_ROWS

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


def verdict(result: Result) -> Section:
    # In the order of the plot's colours.
    points: dict[str, list[tuple[float, float]]] = {word: [] for word in (*MOVED, "not as claimed", "inconclusive")}
    for claim in result.claims[:MAX_PLOTTED]:
        if claim.measured and claim.measured.ratio:
            rest = "not as claimed" if claim.label == "not reproduced" else "inconclusive"
            word = claim.measured.verdict if claim.measured.verdict in MOVED else rest
            points[word].append((max(0.01, 1 + (claim.delta or 0)), claim.measured.ratio))
    caption = (
        "Colours say what was measured. A claim that holds lies on the dotted line. The grey bands are the margin."
    )
    plot = Plot(kind="ratios", x="claimed", y="measured", series=points, caption=caption)
    headline = f"{_tally(result)} {_regressions(result.claims)}".strip()
    return Section(headline=headline, link=result.signal.get("issue", ""), plot=plot)


def _tally(result: Result) -> str:
    """A run on another device confirms nothing, so it says only what happens there."""
    counts = Counter(claim.label for claim in result.claims)
    tried = [read_claim(claim.test) for claim in result.claims if claim.label != "not run"]
    device = next((comparison.device for comparison in result.main if comparison.pairs), "")
    elsewhere = sorted({str(claim.device).upper() for claim in tried if is_elsewhere(claim, device)})
    if not elsewhere:
        parts = [f"{counts[label]:,} {label}" for label in LABELS if counts[label] or label == "confirmed"]
        return f"Of {count(len(result.claims), 'claim')}: {listed(parts, 5)}."
    words = {
        "confirmed": "moved the claimed way",
        "contradicted": "moved the other way",
        "not reproduced": "did not move as claimed",
        "inconclusive": "stayed inconclusive",
    }
    parts = [f"{counts[label]:,} {words[label]}" for label in LABELS if label in words and counts[label]]
    ran = f"{len(result.claims) - counts['not run']:,} of {count(len(result.claims), 'claim')}"
    return f"{ran} about {listed(elsewhere)} ran on the {device.upper()} instead: {listed(parts)}."


def _regressions(claims: list[TriagedClaim]) -> str:
    worse = [(c.measured.ratio or 1, c.test) for c in claims if c.measured and c.measured.verdict == "regressed"]
    if not worse:
        return "None was shown to regress." if any(claim.measured for claim in claims) else ""
    ratio, test = max(worse)
    return f"{len(worse):,} regressed here{', most of all' if worse[1:] else ':'} {test:.100} ({times(ratio)})."


def sweep(result: Result) -> Section:
    def place(claim: TriagedClaim) -> tuple[float, int, float]:
        regression = claim.measured.ratio if claim.measured and claim.measured.verdict == "regressed" else 0
        return -(regression or 0), LABELS.index(claim.label), -abs(claim.delta or 0)

    rows = []
    for claim in sorted(result.claims, key=place)[:MAX_ROWS]:
        claimed, measured = None if claim.delta is None else 1 + claim.delta, claim.measured or _UNMEASURED
        name, moved = f"{claim.test:.200}\n{claim.reason:.300}", measured.verdict
        here = moved if claim.measured and moved != "inconclusive" else ""
        rows.append([name, claim.label, here, times(claimed), times(measured.ratio), span(measured)])
    return Section(title="Every claim", table=Table(columns=COLUMNS, rows=rows))
