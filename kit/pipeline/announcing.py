"""Store and tell each answer as soon as it is known, since the proof and the fix take longer than the verdict."""

from collections.abc import Sequence

from kit.base import progress
from kit.model.result import Result
from kit.pipeline.run import Measured, Run
from kit.report.view import SectionWriter, View

# The answers that follow-ups add. The others come with the verdict, or only once the run has ended.
_LATER = ("Since when", "What holds it", "Why", "Is it fixed")


class Announcer:
    def __init__(self, run: Run, writers: Sequence[SectionWriter]) -> None:
        self.run, self.writers = run, writers
        self._told: set[str] = set()

    def verdict(self, measured: Measured) -> None:
        if _is_followed_up(measured):
            self.run.save.now()
            self._tell(f"{measured.comparison.verdict}: {self._view(measured).headline}")

    def findings(self, measured: Measured) -> None:
        if _is_followed_up(measured):
            self.run.save.now()
            for question, answer in self._view(measured).questions:
                if question in _LATER:
                    self._tell(f"  {question}: {answer}")

    def _view(self, measured: Measured) -> View:
        """Return the view of this step alone, without what a report would hide."""
        result = self.run.result
        own = [comparison for comparison in result.comparisons if comparison.step == measured.step.index]
        return View(Result.model_validate(result.model_copy(update={"comparisons": own}).public()), self.writers)

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            progress.observer().answered(text)


def _is_followed_up(measured: Measured) -> bool:
    has_more = measured.needs_cause or measured.step.bisect
    return has_more and len(measured.cases) == 1 and measured.comparison.verdict == "regressed"
