"""Stop the candidate's call once it has taken many times the baseline's. Its figure is then a lower bound.

Its outputs and its peak of memory stay unknown, and only first calls are timed from then on, in the proof too. A script
is stopped only if a region that it has reached shows the slowdown. A call in compiled code ends when that returns,
and one with a network connection is not stopped.
"""

import contextlib
import time
from statistics import fmean
from typing import NoReturn

import psutil

from kit.engine.case import CaseSamples
from kit.engine.workers.group import Watch, WorkerGroup
from kit.model.comparison import Which
from kit.model.plan import Step
from kit.worker import cutoff
from kit.worker.messages import Span, State, StepsSeen

# A call is stopped after this many times the baseline's, but a wait this short is worth the exact figure.
FACTOR, MIN_SECONDS = 8, 10.0
# Once that figure is out of reach, later calls get only this share of the wait.
LATER_SHARE = 0.3

Spans = dict[Which, dict[str, Span]]


class Reconsidered(Exception):
    """The pair must be taken again, since the kit has changed its mind about stopping calls."""


class Probed(Exception):
    """Ends a step that has `probe_seconds`, after the baseline's first call."""

    def __init__(self, has_ended: bool) -> None:
        self.has_ended = has_ended


class Cutoffs:
    """The first pair of a case decides whether its calls are stopped. A worker that is stopped makes only one."""

    def __init__(self, step: Step, samples: CaseSamples, is_once: bool) -> None:
        self.samples = samples
        self._is_always_once = is_once
        self.is_once = is_once or self._has_cut
        # Ranks would wait for each other, and a command or a suite's benchmark has clean-up of its own.
        is_stoppable = step.settings.ranks == 1 and not step.workload.command and step.workload.form != "suite"
        main, *others = samples.figures
        self._is_allowed = is_stoppable and (
            main == "first_call" or (main == "time" and (is_once or "first_call" in others))
        )
        self._baseline_seconds = 0.0
        self._is_probe = step.probe_seconds is not None
        self._probe_seconds = step.probe_seconds if is_stoppable else None

    @property
    def _has_cut(self) -> bool:
        return any(pair.candidate.cut_off for pair in self.samples.pairs)

    def seconds(self, which: Which) -> float | None:
        """Return how long this side's first call may take."""
        if self._is_probe:
            return self._probe_seconds
        is_due = which == "candidate" and self._is_allowed and (self._has_cut or not self.samples.pairs)
        least = MIN_SECONDS * (LATER_SHARE if self._has_cut else 1)
        return max(least, FACTOR * self._baseline_seconds) if is_due else None

    def learn(self, which: Which, state: State) -> None:
        if self._is_probe:
            raise Probed(has_ended=not state.is_cut_off)
        if which == "baseline":
            self._baseline_seconds = state.first_call
            # A training is stopped after enough steps instead.
            self._is_allowed &= not StepsSeen(*state.steps).stopped
        elif state.is_cut_off and not self.is_once:
            self.is_once = True
            raise Reconsidered
        elif self.is_once and not (state.is_cut_off or self._is_always_once or self.samples.pairs):
            # It was slow only the very first time, as when a new environment compiles its modules.
            self._give_up()

    def reached(self, spans: Spans, state: State) -> Spans:
        """Return the spans that a script came to before it was cut off, and the one that it was in."""
        whole, cut = spans["baseline"], spans["candidate"]
        start, seconds = state.open_span or ("", 0)
        begun = (key for key, span in whole.items() if span.start == start and key not in cut)
        cut = cut | {key: whole[key]._replace(seconds=[seconds]) for key in begun}
        judged = [key for key in cut.keys() & whole if not self.samples.region or key == self.samples.region.key]
        shows_it = any(fmean(cut[key].seconds) > FACTOR / 2 * fmean(whole[key].seconds) for key in judged)
        if whole and not shows_it and (self.samples.regions_decide or self.samples.region):
            # The time went elsewhere, and what is to be judged may be still to come.
            self._give_up()
        return {"baseline": {key: whole[key] for key in whole if key in cut}, "candidate": cut}

    def _give_up(self) -> NoReturn:
        self._is_allowed, self.is_once = False, self._is_always_once
        raise Reconsidered


def stopping(workers: WorkerGroup, seconds: float | None, watch: Watch = None) -> Watch:
    """Return a watch that also stops the call which is about to begin, after these seconds."""
    if seconds is None:
        return watch
    deadline = time.monotonic() + seconds

    def stop_if_late() -> None:
        if watch:
            watch()
        if time.monotonic() > deadline:
            with contextlib.suppress(psutil.Error):
                worker = psutil.Process(workers.processes[0].pid)
                # It may be downloading what later calls will find ready, and stopping it each time would prevent that.
                if not any(line.status == psutil.CONN_ESTABLISHED for line in worker.net_connections("tcp")):
                    worker.send_signal(cutoff.SIGNAL)

    return stop_if_late
