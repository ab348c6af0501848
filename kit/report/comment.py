"""`summary.md`: what a maintainer needs, sized for a comment on GitHub or Jira."""

import re

from kit.base.figures import MARKS, amount, clipped, listed
from kit.model.workload import BENCHMARK
from kit.report.rows import Row, ratio_cells
from kit.report.view import View
from kit.report.wording.questions import what_failed

COMMENT_FILE = "summary.md"
# Jira's limit is 32,767 characters, and GitHub's twice that.
MAX_CHARACTERS = 30_000
ROOM_FOR_FEATURES = 5000
MAX_ROWS = 25
MAX_REASONS = 8
MAX_SENTENCES = 1200


def as_text(text: str) -> str:
    """Keep a user's text from becoming markup, a link, a mention or a Jira macro."""
    return _escaped(clipped(" ".join(text.split()), MAX_SENTENCES))


def as_prose(view: View, text: str) -> str:
    """As `as_text`, but what the kit itself has put in backticks is code."""
    parts = view.prose.parts(clipped(" ".join(text.split()), MAX_SENTENCES))
    return "".join(f"`{part}`" if is_code else _escaped(part) for part, is_code in parts)


def _escaped(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~{}$])", r"\\\1", text.replace("&", "&amp;").replace("<", "&lt;"))
    return re.sub(r"(@|#|://|www\.)(?=\w)", "\\1\u200b", escaped.replace(">", "&gt;"))


def cut(text: str, most: int) -> str:
    """A benchmark's name ends with what sets it apart, so the middle goes."""
    return text if len(text) <= most else f"{text[: most // 4]}…{text[most // 4 + 1 - most :]}"


def code_block(text: str, language: str = "text", most: int | None = 4000) -> str:
    text = text[:most]
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def _table(head: list[str], rows: list[list[str]]) -> str:
    shown = [[as_text(cut(cell, 160)) for cell in row] for row in rows[:MAX_ROWS]]
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *shown)]
    return "\n".join(lines) + (f"\n\nThe report has {len(rows) - MAX_ROWS:,} more." if rows[MAX_ROWS:] else "")


def table(view: View) -> tuple[list[str], list[list[str]]]:
    with_tables = (section.table for section in (view.lead, *view.sections.get("sweep", [])) if section)
    if view.lead and (own := next(filter(None, with_tables), None)):
        return list(own.columns), [[cell.partition("\n")[0] for cell in row] for row in own.rows]
    head = [view.row_heading, "Verdict", "Ratio", "Interval", "Before", "After", "Outputs"]
    return head, [
        [
            row.name,
            f"{MARKS.get(row.state, '')} {row.state}".strip(),
            *ratio_cells(row.metric),
            amount(row.metric.baseline, row.metric.unit),
            amount(row.metric.candidate, row.metric.unit),
            row.comparison.outputs,
        ]
        for row in view.main
    ]


def distinct_failures(view: View) -> list[Row]:
    """One broken fixture fails many cases of a sweep in the same words."""
    rows = view.failed()
    causes = [row.comparison.failure and row.comparison.failure.cause for row in rows]
    return [row for place, row in enumerate(rows) if not view.is_sweep or causes[place] not in causes[:place]]


def not_compared(view: View) -> list[str]:
    """Name the benchmarks that were skipped or that a side lacks. A long table would cut them off."""
    rows = [row for row in view.main if view.is_sweep and BENCHMARK in row.comparison.case]
    skipped = [
        (row.name, failure) for row in rows if row.state == "unsupported" and (failure := row.comparison.failure)
    ]
    groups: dict[str, list[str]] = {}
    # Those that the baseline does run come first.
    for name, failure in sorted(skipped, key=lambda entry: not entry[1].baseline_ran):
        groups.setdefault(failure.cause.rstrip("."), []).append(name)
    return [f"Not compared: {listed(names, 3)}. {cause}." for cause, names in list(groups.items())[:MAX_REASONS]]


def _size(*parts: str) -> int:
    return sum(len(part) + 2 for part in parts)


def _needs(view: View) -> str:
    assert view.focus is not None
    if any(view.result.environments[key].project for key in view.focus.environments.values()):
        return " Run them at the root of a clone of the project."
    local = list(view.result.plan.steps[view.focus.step].workload.not_attached())
    return f" It needs {as_text(listed(local))}, which this comment does not carry." if local else ""


def _repeating(view: View, room: int) -> str:
    """Return a script that needs only uv. Part of one would be of no use."""
    script, lines = view.script(), view.uv_lines()
    if not script:
        return ""
    commands = code_block("\n".join(lines), "sh", most=None)
    needs = _needs(view)
    folded = f"<details><summary>repro.py</summary>\n\n{code_block(script.rstrip(), 'python', most=None)}\n\n</details>"
    how = "and run one line for each side, the baseline first."
    choices = (
        f"To check it, save the script below as `repro.py`, {how}{needs}\n\n{commands}\n\n{folded}",
        f"To check it, download `repro.py` from the report, {how}{needs}\n\n{commands}",
    )
    return next((text for text in choices if len(text) <= room), "")


def markdown(view: View) -> str:
    view = view.for_maintainer()
    result = view.result
    lead = ("" if result.complete else "Partial run. ") + ("" if view.lead else f"{result.verdict.capitalize()}: ")
    parts = [f"**{lead}{as_prose(view, view.headline)}**"]
    parts.append("\n".join(f"- **{question}:** {as_prose(view, answer)}" for question, answer in view.questions))
    parts.append(_table(*table(view)))
    place = len(parts)
    failed = [(row.name, row.comparison.failure) for row in distinct_failures(view)]
    remarks = [what_failed(f"{name}: ", failure, view.audience) for name, failure in failed if failure]
    remarks = [*remarks[:5], *not_compared(view), *view.warnings, *view.notes]
    parts += [f"> {as_prose(view, remark)}" for remark in remarks]
    language = "python" if result.plan.command.startswith("kit.") else "sh"
    ending = ["To repeat it with Perf Repro Kit:", code_block(result.plan.command, language), "Environment:"]
    ending.append(code_block("\n".join(f"{name}: {value}" for name, value in view.facts())))
    while _size(*parts, *ending) > MAX_CHARACTERS - ROOM_FOR_FEATURES:
        parts.pop()
    for writer in reversed(view.writers):
        parts.insert(place, writer.comment(view, MAX_CHARACTERS - _size(*parts, *ending, "")))
    parts.append(_repeating(view, MAX_CHARACTERS - _size(*parts, *ending, "")))
    return "\n\n".join(filter(None, (*parts, *ending))) + "\n"
