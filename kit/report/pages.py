"""Render a result as one HTML file that loads nothing, and write the files that go beside it."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from kit.base import figures
from kit.base.files import write_text
from kit.model.result import Comparison, Result
from kit.report import answers, downloads
from kit.report.summary import markdown
from kit.report.view import Row, View
from kit.runs.store import REPORT, SUMMARY

TEMPLATES = Path(__file__).with_name("templates")
SECTIONS = (
    "verdict",
    "sweep",
    "failures",
    "since",
    "cause",
    "ranks",
    "remedies",
    "implementations",
    "outputs",
    "figures",
    "code",
    "environment",
)


def _extra_metrics(rows: Sequence[Row]) -> dict[str, str]:
    """Return the further columns that TorchBench's cases need."""
    present = {name for row in rows for name in row.comparison.metrics if _is_extra(row.comparison, name)}
    titles = {"first_call": "Compile or cold start", "gmem": "gmem", "gpu_memory": "Allocator peak"}
    return {name: title for name, title in titles.items() if name in present}


def _is_extra(comparison: Comparison, name: str) -> bool:
    compiles = "(pt2)" in str(comparison.case.get("flags", "")) or comparison.candidate == "compiled"
    return comparison.metric in ("cmem", "gmem") or (compiles and name == "first_call")


def _extra_figures(comparison: Comparison, name: str) -> str:
    metric = comparison.metrics.get(name)
    if metric is None or not _is_extra(comparison, name):
        return figures.NOTHING
    return f"{figures.amount(metric.baseline, metric.unit)} → {figures.amount(metric.candidate, metric.unit)}"


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals.update(
        MARKS=figures.MARKS,
        METRIC_NAMES=figures.METRIC_NAMES,
        SECTIONS=SECTIONS,
        amount=figures.amount,
        times=figures.times,
        span=figures.span,
        percent="{:.0%}".format,
        why=answers.cause,
        since_when=answers.since,
        short_version=answers.short_version,
        outputs_sentence=answers.outputs,
        recommendation=answers.recommendation,
        extra_metrics=_extra_metrics,
        extra_figures=_extra_figures,
    )
    return templates


def page(result: Result) -> str:
    script = (TEMPLATES / "filter.js").read_text()
    return (
        _templates()
        .get_template("page.html")
        .render(
            view=View(result),
            data=downloads.result_file(result),
            files=downloads.other_files(result),
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        .lstrip()
    )


def fragment(result: Result, sections: Sequence[str]) -> str:
    """Return some sections for a notebook, or nothing if the result has nothing to say in them."""
    macros, view = _templates().get_template("sections.html").module, View(result)
    body = "".join(str(getattr(macros, name)(view)) for name in sections).strip()
    return body and styled(body)


def styled(body: str) -> str:
    style = (TEMPLATES / "style.css").read_text()
    return f'<style>{style}</style><div class="kit tex2jax_ignore mathjax_ignore">{body}</div>'


def write_report(result: Result, folder: Path) -> None:
    for name, text in {REPORT: page(result), SUMMARY: markdown(result), **downloads.tables(result)}.items():
        write_text(folder / name, text)
