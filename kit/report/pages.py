"""Render a result as one HTML file that loads nothing, and the files that go beside it."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

from kit.report import downloads
from kit.report.comment import COMMENT_FILE, markdown
from kit.report.rendering import TEMPLATES, templates
from kit.report.view import SectionWriter, View

REPORT = "report.html"
# The standard sections. Those of features, and then a notebook's own, go between the two groups.
OPENING = ("verdict", "sweep", "failures")
EVIDENCE = ("outputs", "figures", "code", "environment")


def section_names(writers: Sequence[SectionWriter], own: Sequence[str] = ()) -> list[str]:
    added = [*(name for writer in writers for name in writer.names), *own]
    return [*dict.fromkeys([*OPENING, *(name for name in added if name not in EVIDENCE)]), *EVIDENCE]


def file_names(writers: Sequence[SectionWriter]) -> list[str]:
    """Return the files that a report may have. Which of them it does is known only at the run's end."""
    return [REPORT, COMMENT_FILE, downloads.TABLE, *(name for writer in writers for name in writer.file_names)]


def report_files(view: View) -> dict[str, str]:
    return {REPORT: page(view), COMMENT_FILE: markdown(view), **downloads.derived_files(view)}


def page(view: View) -> str:
    script = (TEMPLATES / "filter.js").read_text()
    files, left_out = downloads.other_files(view)
    view = view.for_maintainer()
    view.comment = markdown(view)
    template = templates().get_template("page.html")
    return template.render(
        view=view,
        body=_body(view, section_names(view.writers, list(view.sections))),
        data=downloads.result_file(view.result),
        files=files,
        left_out=left_out,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    ).lstrip()


def fragment(view: View, sections: Sequence[str]) -> str:
    """Return some sections for a notebook, or nothing if the result has nothing to say in them."""
    body, style = _body(view, sections), (TEMPLATES / "style.css").read_text()
    return body and f'<style>{style}</style><div class="kit tex2jax_ignore mathjax_ignore">{body}</div>'


def _body(view: View, names: Sequence[str]) -> str:
    macros: Any = templates().get_template("sections.html").module
    parts = []
    for name in names:
        parts += [macros.of_data(view, section) for section in view.sections.get(name, []) if section is not view.lead]
        parts += [writer.html(view, name) for writer in view.writers if name in writer.names]
        if name in OPENING + EVIDENCE:
            parts.append(getattr(macros, name)(view))
    return "".join(parts).strip()
