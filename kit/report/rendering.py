"""The templates, in which all text is escaped."""

import functools
from pathlib import Path
from typing import Any

import jinja2

from kit.base import figures
from kit.report import rows
from kit.report.wording import questions

TEMPLATES = Path(__file__).with_name("templates")


@functools.cache
def templates(*own_folders: Path) -> jinja2.Environment:
    """A feature's own templates can import the report's."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*own_folders, TEMPLATES]),
        # Compiling them would take longer than all the rest of a small report.
        bytecode_cache=jinja2.FileSystemBytecodeCache(),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        MARKS=figures.MARKS,
        METRIC_NAMES=figures.METRIC_NAMES,
        amount=figures.amount,
        clipped=figures.clipped,
        times=figures.times,
        span=figures.span,
        percent="{:.0%}".format,
        outputs_sentence=questions.outputs,
        named_rows=rows.named_rows,
        line_table=rows.line_table,
        extra_metrics=rows.extra_metrics,
        extra_figures=rows.extra_figures,
        ratio_cells=rows.ratio_cells,
    )
    return environment


def render(template: Path, **values: Any) -> str:
    return templates(template.parent).get_template(template.name).render(values)
