"""A triage's claims and a sweep's figures, in TorchBench's own formats."""

import json

from kit.model.comparison import Comparison, Metric, Which
from kit.model.result import Result
from kit.report.exports import as_csv


def claims_table(result: Result) -> str:
    figures, unmeasured = {"ratio", "low", "high", "pairs"}, Metric(verdict="inconclusive")
    rows = [
        c.model_dump(exclude={"measured"}) | (c.measured or unmeasured).model_dump(include=figures)
        for c in result.claims
    ]
    return as_csv(rows)


def as_signal(result: Result) -> str:
    """Write the claims out again, so that the report is all that it takes to repeat the run."""
    heads = {"baseline_commit": "Control PyTorch commit", "commit": "Treatment PyTorch commit"}
    heads |= {"baseline_version": "Control PyTorch version", "version": "Treatment PyTorch version"}
    lines = [result.signal.get("issue", ""), *(f"{heads[k]}: {v}" for k, v in result.signal.items() if k in heads)]
    claims = [f"- {c.test}: {100 * c.delta:+.5f}%" for c in result.claims if c.delta is not None]
    return "\n".join([*lines, "Affected Tests:", *claims]).lstrip() + "\n"


def metrics_file(result: Result, which: Which) -> str | None:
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
