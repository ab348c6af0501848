"""A result as rows, as CSV, and as TorchBench's metrics files."""

import csv
import io
import json
from typing import Any

from kit.model.result import Comparison, Metric, Result, Which
from kit.report.naming import value_text

_ABOUT = {"baseline", "candidate", "role", "cell", "device", "ranks", "threads", "outputs"}
_FIGURES = ("verdict", "ratio", "low", "high", "pairs", "unit")


def rows(result: Result) -> list[dict[str, Any]]:
    found = []
    for comparison in result.comparisons:
        for name, metric in (comparison.metrics or {comparison.metric: comparison.deciding}).items():
            row = {
                **comparison.model_dump(include=_ABOUT),
                "metric": name,
                **{figure: getattr(metric, figure) for figure in _FIGURES},
                "baseline_value": metric.baseline,
                "candidate_value": metric.candidate,
                "failure": comparison.failure.cause if comparison.failure else None,
            }
            case = {f"case_{key}" if key in row else key: value for key, value in comparison.case.items()}
            found.append(case | row)
    return found


def as_csv(table: list[dict[str, Any]]) -> str:
    columns = list(dict.fromkeys(key for row in table for key in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in table)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that begins like a formula."""
    if value is None or isinstance(value, int | float):
        return value
    text = value_text(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r") else text


def claim_rows(result: Result) -> list[dict[str, Any]]:
    return [
        claim.model_dump(exclude={"measured"})
        | (claim.measured or Metric(verdict="inconclusive")).model_dump(include={"ratio", "low", "high", "pairs"})
        for claim in result.claims
    ]


def torchbench_metrics(result: Result, which: Which) -> str | None:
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
    device = result.machine.gpus[0] if main[0].device == "cuda" and result.machine.gpus else "cpu"
    return json.dumps(
        {"name": name, "environ": {"pytorch_version": version, "device": device}, "metrics": metrics},
        indent=2,
    )


def _keys(comparison: Comparison) -> list[tuple[str, str, float]]:
    case, device = comparison.case, comparison.device
    if {"model", "optimizer", "flags"} <= case.keys():
        key = f"{case['model']}, {case['optimizer']}, {device}, {case['flags']}"
        return [
            (key, "time", 1),
            *[(f"compile_time, {key}", "first_call", 1)] * ("(pt2)" in str(case["flags"])),
        ]
    if {"model", "test"} <= case.keys():
        key = f"test_{case['test']}[{case['model']}-{device}-eager]"
        if comparison.metric == "time":
            return [(f"{key}_latency", "time", 1000)]
        return [(f"{key}_{name}", name, 1 / 1024) for name in ("cmem", "gmem")]
    return []
