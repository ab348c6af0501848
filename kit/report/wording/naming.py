"""What to call a side, and a row among rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kit.base.figures import METRIC_NAMES, count, short_version
from kit.model.comparison import SIDES, Comparison, Which
from kit.model.result import Result
from kit.model.workload import BENCHMARK
from kit.report.wording import regions

# A requirement with or without its versions, and the folder that the kit was run in, with or without a revision.
_REQUIREMENT = re.compile(r"(?<!\S)([A-Za-z][\w.-]*)(?:\[[\w.,-]*\])?((?:[=<>~!]=|[<>])[^\s,]+|(?![^\s,]))")
_THIS_FOLDER = re.compile(r"(?<!\S)\./?(?:@([^\s,]+))?(?![^\s,])")


def side_name(result: Result, comparison: Comparison, which: Which) -> str:
    """Return the label, with what was really measured in place of a requirement or of a bare dot."""
    environment, step = result.environments.get(comparison.environments.get(which, "")), result.step_of(comparison)
    label = comparison.label(which)
    # In a label of the user's own, a bare word is only a word.
    is_spec = step is not None and label.startswith(getattr(step, which).spec)

    def resolved(match: re.Match[str]) -> str:
        package = re.sub(r"[-_.]+", "-", match[1]).lower()
        if environment and package in environment.named and (match[2] or is_spec):
            return f"{match[1]} {environment.packages[package]}"
        return match[0].replace("==", " ")

    def revision(match: re.Match[str]) -> str:
        if not match[1]:
            return "the working tree" if is_spec else match[0]
        # A name such as HEAD means another commit to whoever reads the report.
        commit = environment.project.commit if environment and environment.project else match[1]
        return f"commit {short_version(match[1])}" + ("" if commit.startswith(match[1]) else f" at {commit[:7]}")

    return _THIS_FOLDER.sub(revision, _REQUIREMENT.sub(resolved, label))


def value_text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def varying(cases: Sequence[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for case in cases for key in case)
    return [key for key in keys if len({repr(case.get(key)) for case in cases}) > 1]


def row_names(result: Result, comparisons: Sequence[Comparison], names_leads: bool = True) -> list[str]:
    """Name each comparison by what sets it apart from the others, and by its metric if that is not the main one."""
    planned = [comparison for comparison in comparisons if comparison.step >= 0]
    keys = varying([comparison.case for comparison in planned])
    varies = {
        field: len({getattr(comparison, field) for comparison in planned}) > 1
        for field in ("baseline", "candidate", "ranks", "main_metric")
    }
    workloads = _workload_names(result, planned)
    names = []
    for comparison in comparisons:
        parts = [case_part(key, comparison.case[key]) for key in keys if key in comparison.case]
        if comparison.region and keys:
            own = [key for key in keys if key in comparison.case and key not in comparison.region.case]
            parts = [*(case_part(key, comparison.case[key]) for key in own), regions.name(comparison.region)]
        parts = [workloads[comparison.step], *parts] if comparison.step in workloads else parts
        if varies["ranks"]:
            parts.append(count(comparison.ranks, "rank"))
        if varies["main_metric"] and BENCHMARK not in comparison.case:
            parts.append(comparison.main_metric)
        if varies["candidate"] or varies["baseline"] or not parts or comparison.step < 0:
            old, new = (side_name(result, comparison, which) for which in SIDES)
            name = f"{new} against {old.removeprefix(new.partition(' ')[0] + ' ')}" if varies["baseline"] else new
            parts = [name, *parts] if comparison.step >= 0 else [name]
        if names_leads and comparison.metric != comparison.main_metric and len(comparisons) > 1:
            parts.append(METRIC_NAMES[comparison.metric])
        names.append(", ".join(parts))
    repeats = Counter(names)
    return [
        f"{name} ({comparison.cell})" if repeats[name] > 1 and comparison.cell else name
        for name, comparison in zip(names, comparisons, strict=True)
    ]


def _workload_names(result: Result, comparisons: Sequence[Comparison]) -> dict[int, str]:
    """Return a name for each step's workload, if there are several."""
    steps = {step: result.plan.steps[step].workload for step in {comparison.step for comparison in comparisons}}
    distinct = list(dict.fromkeys((workload.name, workload.source) for _, workload in sorted(steps.items())))
    if len(distinct) < 2:
        return {}
    repeats = Counter(name for name, _ in distinct)
    names = {key: key[0] + (f" ({n})" if repeats[key[0]] > 1 else "") for n, key in enumerate(distinct, 1)}
    return {step: names[workload.name, workload.source] for step, workload in steps.items()}


def case_part(key: str, value: Any) -> str:
    is_name = isinstance(value, str) and any(map(str.isalpha, value))
    return value if is_name else f"{key}={value_text(value)}"


def shortened(names: list[str]) -> list[str]:
    """Name the package of several releases once. A case's name, which has commas, stays whole."""
    word = names[0].partition(" ")[0] + " "
    if word.endswith(", "):
        return names
    return [names[0], *(name.removeprefix(word) if name.count(" ") == 1 else name for name in names[1:])]
