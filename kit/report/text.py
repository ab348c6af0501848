"""A result as plain text, for terminals and logs."""

from kit.base.figures import columns, printable
from kit.report.comment import MAX_ROWS, cut, distinct_failures, not_compared, table
from kit.report.view import View
from kit.report.wording.questions import what_failed


def plain_text(view: View) -> str:
    result = view.result
    lead = ("" if result.complete else "Partial run. ") + ("" if view.lead else f"{result.verdict}: ")
    lines = [lead + view.headline, *(f"  {question}: {answer}" for question, answer in view.questions)]
    head, rows = table(view)
    if len(rows) > 1:
        lines += ["", *columns([head, *([cut(cell, 100) for cell in row] for row in rows[:MAX_ROWS])])]
        lines += [f"… and {len(rows) - MAX_ROWS:,} more in the report"] if rows[MAX_ROWS:] else []
    for row in distinct_failures(view)[:5]:
        if (failure := row.comparison.failure) and (row.comparison is not view.focus or view.is_sweep):
            lines.append(what_failed(f"Failed: {row.name}: ", failure, view.audience))
    lines += not_compared(view)
    if result.bisect:
        lines += [
            f"{'Good' if version == result.bisect.last_good else 'Bad'} commit: {commit}"
            for version, commit in result.bisect.commits.items()
        ]
    lines += [f"Warning: {warning}" for warning in view.warnings] + [f"Note: {note}" for note in view.notes]
    return printable("\n".join(lines))
