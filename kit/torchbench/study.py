"""What TorchBench adds to a report: a triage's claims, an optimizer's implementations, and its metrics files."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from kit.base.figures import count, listed, span, times
from kit.model.comparison import SIDES, Comparison, Metric, Which
from kit.model.result import Label, Result, TriagedClaim
from kit.model.section import Columns, Plot, Section, Table
from kit.report.answers import sentence
from kit.report.exports import as_csv
from kit.report.view import MAX_DETAILED, MAX_ROWS
from kit.torchbench.keys import read_claim
from kit.torchbench.labelling import is_elsewhere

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
SIGNAL_FILE = "claimed.txt"
_UNMEASURED = Metric(verdict="inconclusive")


def verdict(result: Result) -> Section | None:
    if not result.claims:
        return None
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
    measured = [read_claim(claim.test) for claim in result.claims if claim.measured]
    device = next((each.device for each in result.main if each.pairs), "")
    elsewhere = sorted({str(claim.device).upper() for claim in measured if is_elsewhere(claim, device)})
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


def sweep(result: Result) -> Section | None:
    def place(claim: TriagedClaim) -> tuple[float, int, float]:
        regression = claim.measured.ratio if claim.measured and claim.measured.verdict == "regressed" else 0
        return -(regression or 0), LABELS.index(claim.label), -abs(claim.delta or 0)

    rows = []
    for claim in sorted(result.claims, key=place)[:MAX_ROWS]:
        claimed, measured = None if claim.delta is None else 1 + claim.delta, claim.measured or _UNMEASURED
        name, moved = f"{claim.test:.200}\n{claim.reason:.300}", measured.verdict
        here = moved if claim.measured and moved != "inconclusive" else ""
        rows.append([name, claim.label, here, times(claimed), times(measured.ratio), span(measured)])
    return Section(title="Every claim", table=Table(columns=COLUMNS, rows=rows)) if rows else None


def implementations(result: Result) -> Iterator[Section]:
    groups: dict[tuple[str | None, str], list[Comparison]] = {}
    for comparison in result.having("implementation"):
        groups.setdefault((comparison.cell, ", ".join(map(str, comparison.case.values()))), []).append(comparison)
    for (_, name), group in list(groups.items())[:MAX_DETAILED]:
        yield Section(
            title=f"Implementations within one release: {name}",
            text=f"Each is measured against {group[0].baseline}. {_fastest(group)}",
            comparisons={comparison.candidate: comparison for comparison in group},
        )


def own_step(result: Result) -> Iterator[Section]:
    for each in result.having("change")[:MAX_DETAILED]:
        title = f"Your step: {', '.join(map(str, each.case.values()))}"
        text = sentence(result, each)
        yield Section(title=title, text=text[0].upper() + text[1:], comparisons={each.candidate: each})


def _fastest(comparisons: list[Comparison]) -> str:
    """Name the fastest implementation only if its interval is clear of the others'."""
    measured = [c for c in comparisons if c.ratio]
    if not measured:
        return ""
    entries = [(1.0, 1.0, 1.0, measured[0].baseline)]
    entries += [(c.ratio or 1, c.deciding.low or 0, c.deciding.high or math.inf, c.candidate) for c in measured]
    entries.sort()
    tied = [name for _, low, _, name in entries if low <= entries[0][2]]
    return f"The fastest is {tied[0]}." if len(tied) == 1 else f"The run could not separate {listed(tied)} as fastest."


SECTIONS = [verdict, sweep, own_step, implementations]


FILES = (*(f"metrics-{which}.json" for which in SIDES), "claims.csv", SIGNAL_FILE)


def files(result: Result) -> dict[str, str]:
    found = {f"metrics-{which}.json": _metrics_file(result, which) for which in SIDES}
    figures = {"ratio", "low", "high", "pairs"}
    claims = [
        claim.model_dump(exclude={"measured"}) | (claim.measured or _UNMEASURED).model_dump(include=figures)
        for claim in result.claims
    ]
    found["claims.csv"] = as_csv(claims) if claims else None
    found[SIGNAL_FILE] = _as_signal(result) if claims else None
    return {name: text for name, text in found.items() if text}


def _as_signal(result: Result) -> str:
    """Write the claims out again, so that the report is all that it takes to repeat the run."""
    heads = {"baseline_commit": "Control PyTorch commit", "commit": "Treatment PyTorch commit"}
    heads |= {"baseline_version": "Control PyTorch version", "version": "Treatment PyTorch version"}
    lines = [result.signal.get("issue", ""), *(f"{heads[k]}: {v}" for k, v in result.signal.items() if k in heads)]
    claims = [f"- {c.test}: {100 * c.delta:+.5f}%" for c in result.claims if c.delta is not None]
    return "\n".join([*lines, "Affected Tests:", *claims]).lstrip() + "\n"


def _metrics_file(result: Result, which: Which) -> str | None:
    """Return one side's figures under TorchBench's keys and units, if these are its cases.

    Where cells of a matrix share a key, there is no one figure for it, and each cell's own file must serve.
    """
    metrics: dict[str, float] = {}
    cells: dict[str, str | None] = {}
    version = None
    every = result.main
    main = [comparison for comparison in every if comparison.label(which) == every[0].label(which)]
    for comparison in main:
        for key, name, scale in _keys(comparison):
            if name in comparison.metrics and (value := getattr(comparison.metrics[name], which)) is not None:
                if cells.setdefault(key, comparison.cell) != comparison.cell:
                    return None
                metrics[key] = value * scale
                version = result.environments[comparison.environments[which]].packages.get("torch")
    if not metrics:
        return None
    name = "optim" if "optimizer" in main[0].case else "torch-nightly"
    device = " or ".join(dict.fromkeys(result.machine.gpus)) if main[0].device == "cuda" else ""
    return json.dumps(
        {"name": name, "environ": {"pytorch_version": version, "device": device or "cpu"}, "metrics": metrics},
        indent=2,
    )


def _keys(comparison: Comparison) -> list[tuple[str, str, float]]:
    case, device = comparison.case, comparison.device
    if {"model", "optimizer", "flags"} <= case.keys():
        key = f"{case['model']}, {case['optimizer']}, {device}, {case['flags']}"
        compiling = [(f"compile_time, {key}", "first_call", 1)] if "(pt2)" in str(case["flags"]) else []
        return [(key, "time", 1), *compiling]
    if {"model", "test"} <= case.keys():
        key = f"test_{case['test']}[{case['model']}-{device}-eager]"
        if comparison.main_metric == "time":
            return [(f"{key}_latency", "time", 1000)]
        return [(f"{key}_{name}", name, 1 / 1024) for name in ("cmem", "gmem")]
    return []
