"""When a script or a command that makes steps is stopped. Both sides make the same number."""

from kit.engine.case import CaseSamples
from kit.engine.judge.audit import MIN_CALLS
from kit.engine.pairs import growth
from kit.model.plan import Step
from kit.model.settings import WHOLE_SCRIPT
from kit.worker.messages import STEADY_STEP, StepLimit, StepsSeen

# The first run makes steps for this long. Later ones make as many, unless that takes this many times as long.
ENOUGH_SECONDS, OVERRUN = 1.0, 5


class StepLimits:
    def __init__(self, step: Step, samples: CaseSamples) -> None:
        self.samples = samples
        has_ended = bool(samples.pairs) and not samples.pairs[-1].stopped
        self.runs_to_end = step.runs_to_end or step.settings.lines == WHOLE_SCRIPT or has_ended
        # Ranks must all make the same steps, so none may stop by its own clock.
        self._has_clock = step.settings.ranks == 1
        self._fewest: StepsSeen | None = None
        # What the workers call the loop that makes the steps.
        keys = (key.rpartition(" > ") for pair in samples.pairs for key in pair.regions)
        self.source = next((start for start, _, end in keys if end == STEADY_STEP), "")

    @property
    def usual(self) -> StepLimit:
        if self.runs_to_end:
            return StepLimit()
        if self._fewest is None:
            return StepLimit(seconds=ENOUGH_SECONDS) if self._has_clock else StepLimit(steps=MIN_CALLS)
        return self._of(self._fewest.steps, max(ENOUGH_SECONDS, self._fewest.steps * self._fewest.period))

    def of_loop(self, steps: int) -> StepLimit:
        if self.runs_to_end:
            return StepLimit(follows_memory=True)
        limit = self._of(steps, steps * max(self.samples.call_seconds))
        return limit._replace(follows_memory=True, max_growth=growth.max_bytes() if self._has_clock else None)

    def _of(self, steps: int, expected_seconds: float) -> StepLimit:
        return StepLimit(self.source, steps, OVERRUN * expected_seconds if self._has_clock else None)

    def learn(self, seen: StepsSeen) -> None:
        """Note how a run under the usual limit went. If the very first ends by itself, none is stopped."""
        self.source = seen.source
        if not seen.stopped:
            self.runs_to_end |= self._fewest is None
        elif self._fewest is None or seen.steps < self._fewest.steps:
            self._fewest = seen


def are_alike(old: StepsSeen, new: StepsSeen) -> bool:
    """Say whether both sides were stopped in the same loop."""
    return old.stopped and new.stopped and old.source == new.source
