"""`summary.md`: the answer, sized for a comment on GitHub or Jira."""

import re

from kit.base.figures import MARKS, amount, listed, span, times
from kit.model.result import Result
from kit.model.workload import BENCHMARK
from kit.report.answers import what_failed
from kit.report.view import Row, View

# Jira's limit is 32,767 characters, and GitHub's twice that.
MAX_CHARACTERS = 30_000
MAX_ROWS = 25
MAX_REASONS = 8


def as_text(text: str) -> str:
    """Keep a user's text from becoming markup, a link, a mention or a Jira macro."""
    flat = " ".join(text.split())[:1200]
    escaped = re.sub(r"([\\`*_\[\]|~{}$])", r"\\\1", flat.replace("&", "&amp;").replace("<", "&lt;"))
    return re.sub(r"(@|#|://|www\.)(?=\w)", "\\1\u200b", escaped.replace(">", "&gt;"))


def cut(text: str, most: int) -> str:
    """A benchmark's name ends with what sets it apart, so the middle goes."""
    return text if len(text) <= most else f"{text[: most // 4]}…{text[most // 4 + 1 - most :]}"


def _block(text: str, language: str = "text", most: int | None = 4000) -> str:
    text = text[:most]
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def _table(head: list[str], rows: list[list[str]]) -> str:
    shown = [[as_text(cut(cell, 160)) for cell in row] for row in rows[:MAX_ROWS]]
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *shown)]
    return "\n".join(lines) + (f"\n\nThe report has {len(rows) - MAX_ROWS:,} more." if rows[MAX_ROWS:] else "")


def table(view: View) -> tuple[list[str], list[list[str]]]:
    if view.lead and (own := next((each.table for each in view.sections["sweep"] if each.table), None)):
        return list(own.columns), [[cell.partition("\n")[0] for cell in row] for row in own.rows]
    head = [view.row_heading, "Verdict", "Ratio", "Interval", "Before", "After", "Outputs"]
    return head, [
        [
            row.name,
            ", ".join(filter(None, [f"{MARKS.get(row.state, '')} {row.state}".strip(), row.fix])),
            times(row.metric.ratio),
            span(row.metric),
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
    groups: dict[str, list[str]] = {}
    for row in view.main:
        if view.is_sweep and BENCHMARK in row.comparison.case and row.state == "unsupported" and row.comparison.failure:
            groups.setdefault(row.comparison.failure.cause.rstrip("."), []).append(row.name)
    # Those that one side does run come first.
    causes = sorted(groups, key=lambda cause: not cause.startswith("It runs only"))
    return [f"Not compared: {listed(groups[cause], 3)}. {cause}." for cause in causes[:MAX_REASONS]]


def _size(*parts: str) -> int:
    return sum(len(part) + 2 for part in parts)


def markdown(result: Result) -> str:
    view = View(result)
    lead = ("" if result.complete else "Partial run. ") + ("" if view.lead else f"{result.verdict.capitalize()}: ")
    parts = [f"**{lead}{as_text(view.headline)}**"]
    parts.append("\n".join(f"- **{question}:** {as_text(answer)}" for question, answer in view.answers))
    parts.append(_table(*table(view)))
    crowd = view.focus.oversubscription if view.focus else None
    patch, place = "", len(parts)
    if view.focus and view.focus.proof and view.focus.proof.status in ("proven", "partial"):
        patch = view.focus.proof.patch
        parts += ["The patch is too long for a comment. Download fix.patch from the report."] if patch else []
    elif view.focus and view.focus.suspects and not (crowd and crowd.is_cause):
        suspect = view.focus.suspects[0]
        parts += [
            f"First suspect: {as_text(suspect.name)} in {as_text(suspect.file)}",
            suspect.diff and _block(suspect.diff, "diff"),
        ]
    failed = distinct_failures(view)
    remarks = [what_failed(f"{row.name}: ", row.comparison.failure) for row in failed if row.comparison.failure]
    parts += [f"> {as_text(remark)}" for remark in (*remarks[:5], *not_compared(view), *view.warnings, *view.notes)]
    ending = ["To repeat it:", _block(result.plan.command, "sh"), "Environment:"]
    ending.append(_block("\n".join(f"{name}: {value}" for name, value in view.facts())))
    while _size(*parts, *ending) > MAX_CHARACTERS:
        parts.pop()
    # GitHub fails on uploads of .patch files, so the comment holds it. Part of a patch would be of no use.
    whole = "The patch, for `patch -p1`:\n\n" + _block(patch.removesuffix("\n"), "diff", most=None)
    if patch and _size(*parts, whole, *ending) <= MAX_CHARACTERS:
        parts[place : place + 1] = [whole]
    return "\n\n".join(filter(None, (*parts, *ending))) + "\n"
