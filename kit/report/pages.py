"""Render a result as one HTML file that loads nothing, and the files that go beside it."""

import base64
import functools
import hashlib
import math
from collections.abc import Sequence
from typing import Any

import jinja2

from kit.base import figures
from kit.model.comparison import Comparison
from kit.model.findings import Flame
from kit.model.result import Result
from kit.report import answers, causes, downloads, rendering
from kit.report.rendering import TEMPLATES
from kit.report.summary import markdown
from kit.report.view import Row, View, line_table, named_rows

REPORT, SUMMARY = "report.html", "summary.md"
# Sections of studies go between these two, or just before the one whose name they share.
FINDINGS = ("verdict", "sweep", "failures", "since", "cause")
EVIDENCE = ("outputs", "figures", "code", "environment")
# A first call this long, and this many times a later one, has compiled or loaded something.
COLD_SECONDS, COLD_FACTOR = 1, 50


def _extra_metrics(rows: Sequence[Row]) -> dict[str, str]:
    """Return the further columns that these rows need."""
    present = {name for row in rows for name in row.comparison.metrics if _is_extra(row.comparison, name)}
    titles = {"first_call": "Compile or cold start", "gmem": "gmem", "gpu_memory": "Allocator peak"}
    return {name: title for name, title in titles.items() if name in present}


def _is_extra(comparison: Comparison, name: str) -> bool:
    cold, warm = comparison.metrics[name].candidate or 0, comparison.deciding.candidate or 0
    compiles = name == "first_call" and cold > max(COLD_SECONDS, COLD_FACTOR * warm)
    return compiles or comparison.metric in ("cmem", "gmem")


def _extra_figures(comparison: Comparison, name: str) -> str:
    metric = comparison.metrics.get(name)
    if metric is None or not _is_extra(comparison, name):
        return figures.NOTHING
    return f"{figures.amount(metric.baseline, metric.unit)} → {figures.amount(metric.candidate, metric.unit)}"


def _flame_shade(flame: Flame) -> str:
    ratio = flame.candidate / flame.baseline if flame.baseline else math.inf
    return "down1" if ratio < 0.8 else f"up{sum(ratio > limit for limit in (1.25, 2, 10))}".replace("up0", "none")


@functools.cache
def _templates() -> jinja2.Environment:
    templates = rendering.templates()
    templates.globals.update(
        MARKS=figures.MARKS,
        METRIC_NAMES=figures.METRIC_NAMES,
        amount=figures.amount,
        times=figures.times,
        span=figures.span,
        percent="{:.0%}".format,
        why=causes.cause,
        attempts=causes.attempts,
        flame_shade=_flame_shade,
        since_when=answers.since,
        has_since=answers.has_since,
        short_version=answers.short_version,
        outputs_sentence=answers.outputs,
        named_rows=named_rows,
        line_table=line_table,
        extra_metrics=_extra_metrics,
        extra_figures=_extra_figures,
    )
    return templates


def page(result: Result) -> str:
    view, script = View(result), (TEMPLATES / "filter.js").read_text()
    added = [name for name in view.sections if name not in FINDINGS + EVIDENCE]
    files, left_out = downloads.other_files(result)
    view.comment = markdown(result)
    html = (
        _templates()
        .get_template("page.html")
        .render(
            view=view,
            body=_body(view, [*FINDINGS, *added, *EVIDENCE]),
            data=downloads.result_file(result),
            files=files,
            left_out=left_out,
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    return html.lstrip()


def fragment(result: Result, sections: Sequence[str]) -> str:
    """Return some sections for a notebook, or nothing if the result has nothing to say in them."""
    body, style = _body(View(result), sections), (TEMPLATES / "style.css").read_text()
    return body and f'<style>{style}</style><div class="kit tex2jax_ignore mathjax_ignore">{body}</div>'


def _body(view: View, names: Sequence[str]) -> str:
    macros: Any = _templates().get_template("sections.html").module
    parts = []
    for name in names:
        parts += [macros.of_study(view, each) for each in view.sections.get(name, []) if each is not view.lead]
        if name in FINDINGS + EVIDENCE:
            parts.append(getattr(macros, name)(view))
    return "".join(parts).strip()


def report_files(result: Result) -> dict[str, str]:
    return {
        REPORT: page(result),
        SUMMARY: markdown(result),
        **downloads.tables(result),
        **downloads.remedies(result),
    }
