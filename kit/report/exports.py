"""A result as rows, and as CSV."""

import csv
import io
from typing import Any

from kit.model.result import Result
from kit.report.wording.naming import value_text

_ABOUT = {"baseline", "candidate", "role", "cell", "device", "ranks", "threads", "outputs"}
_FIGURES = ("verdict", "ratio", "low", "high", "pairs", "unit")


def rows(result: Result) -> list[dict[str, Any]]:
    table = []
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
            table.append(case | row)
    return table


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
