"""The kit's sentences quote what users wrote. Only the kit's own backticks mark code."""

import html
import re
from collections.abc import Iterator

from jinja2.filters import do_mark_safe

from kit.model.result import Result

_CODE = re.compile(r"(?<![\w`])`(?!\s)([^`\n]+)(?<!\s)`(?![\w`])")


class Prose:
    def __init__(self, result: Result) -> None:
        self._quoted = "\n".join(dict.fromkeys(_users_texts(result)))

    def parts(self, text: str) -> Iterator[tuple[str, bool]]:
        """Yield each stretch of a sentence, and whether it is code."""
        start = 0
        for match in _CODE.finditer(text):
            if match[0] not in self._quoted:
                yield text[start : match.start()], False
                yield match[1], True
                start = match.end()
        yield text[start:], False

    def html(self, text: str) -> str:
        escaped = ((html.escape(part), is_code) for part, is_code in self.parts(text))
        return do_mark_safe("".join(f"<code>{part}</code>" if is_code else part for part, is_code in escaped))


def _users_texts(result: Result) -> Iterator[str]:
    yield result.plan.title
    yield from (claim.test for claim in result.claims)
    yield from (step.workload.source for step in result.plan.steps)
    yield from (step.workload.name for step in result.plan.steps)
    yield from (section.model_dump_json() for sections in result.sections.values() for section in sections)
    yield from result.bisect.commits.values() if result.bisect else ()
    for comparison in result.comparisons:
        yield from (comparison.baseline, comparison.candidate, comparison.cell or "", comparison.outputs_detail)
        yield from map(str, (*comparison.case.values(), *comparison.notes.values()))
        yield comparison.failure.cause if comparison.failure else ""
        for pair in (*comparison.pairs, *comparison.loops):
            yield from (*pair.baseline.tracebacks, *pair.candidate.tracebacks)
