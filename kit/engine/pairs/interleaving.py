"""Warm up the workers of one case, and time their turns, interleaved in random order.

Both sides start on the same core. The one that waits is stopped, since its idle OpenMP threads would spin and slow the
other. Calls are not sliced if they read a clock five times or more, if there are several ranks, or if the change is
already plain to see.
"""

import math
import random
import time

from kit.engine import machine
from kit.engine.case import SHARP_SHARE, CaseSamples
from kit.engine.pairs import calibration, growth, slices
from kit.engine.pairs.recorder import Recorder
from kit.engine.workers.load_meter import LoadMeter
from kit.model.comparison import SIDES, Which
from kit.model.settings import MEMORY_METRICS, Settings
from kit.worker.messages import ClockUse, Turn, WatchClock

# A pair whose calls turn out slower than expected ends at this multiple of its allowance.
OVERRUN = 1.5
# A plain loop is there to meet what is unexpected, so it may overrun by more.
LOOP_OVERRUN = 4
MAX_LOOP_BLOCKS = 200
_random = random.Random()


class Interleaver:
    """Keeps what earlier pairs showed of each side: its time per call, its warm-up, and whether it may be sliced."""

    def __init__(self, settings: Settings, samples: CaseSamples) -> None:
        self.settings = settings
        self.samples = samples
        self.seconds: dict[Which, float] = {}
        self.warm_up_calls: dict[Which, int] = {}
        self.warm_up_seconds: dict[Which, float] = {}
        self.overlaps: dict[Which, float] = {}
        self.has_helpers = False
        self.never_waits = True
        self.only_computes: bool | None = None
        self.allowance = self.start_seconds = 0.0
        self.screening = False
        self.is_sliced = False
        self._plan: calibration.TurnPlan | None = None

    def begin(self, allowance: float, start_seconds: float, screening: bool) -> None:
        self.allowance, self.start_seconds, self.screening, self._plan = allowance, start_seconds, screening, None
        self.is_sliced = False

    def warm_up(self, which: Which, recorder: Recorder) -> None:
        if which not in self.warm_up_calls:
            began = time.monotonic()
            self.seconds[which], self.warm_up_calls[which] = recorder.calibrate()
            self.warm_up_seconds[which] = time.monotonic() - began
            if recorder.overlap:
                self.overlaps[which] = recorder.overlap
            # A slice cannot tell a call from its set-up.
            self.never_waits &= recorder.activity.computes_throughout and not recorder.aside
            self.has_helpers |= recorder.activity.has_helpers
            return
        # The same on both sides where that is cheap, so that they are in the same state when timed.
        calls = max(self.warm_up_calls.values())
        if self.samples.figures[0] in MEMORY_METRICS:
            calls = min(self.warm_up_calls.values())
        elif calls * self.seconds[which] > 8 * calibration.TURN_SECONDS:
            calls = self.warm_up_calls[which]
        # A turn ends early when its calls are slow, as a compiler's first ones are.
        deadline = time.monotonic() + self.warm_up_seconds[which] + self.allowance
        while recorder.calls <= calls and time.monotonic() < deadline:
            recorder.run(Turn(1, calls + 1 - recorder.calls))

    def take(self, recorders: dict[Which, Recorder], on_cpu: bool, meter: LoadMeter) -> None:
        """Time the turns of two sides in random order, or those of one side in a row."""
        chosen, limit = self._calibrated_plan(), OVERRUN * self.allowance
        if len(recorders) > 1:
            self._even_out(recorders)
            self.is_sliced = on_cpu and not self.overlaps and self._slices(recorders)
        with meter.measuring({which: recorder.workers for which, recorder in recorders.items()}):
            if len(recorders) == 1:
                [(which, recorder)] = recorders.items()
                recorder.loop(chosen.turn[which], chosen.turns, limit)
                return
            began = time.monotonic()
            for taken in range(1, chosen.turns + 1):
                self._take_round(recorders, chosen)
                if taken >= chosen.min_turns and time.monotonic() - began > limit:
                    break

    def repeat(self, recorder: Recorder, calls: int) -> None:
        """Time a plain loop. A wait for a device would break it, so there it has as few blocks as show growth."""
        per_block = math.ceil(calls / (growth.MIN_READINGS if self.overlaps else MAX_LOOP_BLOCKS))
        blocks = max(math.ceil(calls / per_block), min(calls, growth.MIN_READINGS))
        expected = calls * max(self.samples.call_seconds)
        recorder.repeat(blocks, per_block, LOOP_OVERRUN * (expected + 1))

    def _calibrated_plan(self) -> calibration.TurnPlan:
        """Sides that run apart keep to one pace, though the first to run may not know the other's time."""
        if self._plan is None or not self.samples.pairs:
            seconds = {which: self.seconds.get(which) or max(self.seconds.values()) for which in SIDES}
            terms = calibration.Terms(
                allowance=self.allowance,
                start_seconds=self.start_seconds,
                ranks=self.settings.ranks,
                alike=self.samples.figures[0] in MEMORY_METRICS,
                needs_turns=self.samples.figures[0] not in ("first_call", "cmem", "gmem"),
                probes=not self.samples.pairs and not self.screening,
                may_prefetch=self.has_helpers,
                overlaps=self.overlaps,
                harmless_error=SHARP_SHARE * self.samples.tolerance,
            )
            self._plan = calibration.choose(seconds, self.samples.pairs, terms)
        return self._plan

    def _take_round(self, recorders: dict[Which, Recorder], chosen: calibration.TurnPlan) -> None:
        order = _random.sample(list(recorders), len(recorders))
        if self.is_sliced:
            for which, timings in slices.sliced_calls({w: recorders[w].workers for w in order}, self.seconds).items():
                recorders[which].turns.append([timings])
                recorders[which].calls += 1
            return
        core = machine.current_core()
        for which in order:
            recorders[which].turns.append(recorders[which].run(chosen.turn[which], core))
            recorders[which].workers.pause()

    def _even_out(self, recorders: dict[Which, Recorder]) -> None:
        """After calibration the sides have made different numbers of calls. Catch up, where that is cheap."""
        most = max(recorder.calls for recorder in recorders.values())
        for which, recorder in recorders.items():
            behind = most - recorder.calls
            if behind and behind * self.seconds[which] < 20 * calibration.TURN_SECONDS:
                recorder.run(Turn(1, behind), machine.current_core())
                recorder.workers.pause()

    def _slices(self, recorders: dict[Which, Recorder]) -> bool:
        """Slice slow calls of similar length, if both sides compute throughout."""
        fastest, slowest = sorted(self.seconds.values())
        is_worth_it = fastest > slices.MIN_CALL_SECONDS and not calibration.is_large(
            self.samples.judgement.main.metric.ratio or slowest / fastest
        )
        if not is_worth_it or self.settings.ranks > 1 or self.samples.figures[0] != "time":
            return False
        if self.only_computes is None:
            self.only_computes = self.never_waits and not any(map(_watches_clock, recorders.values()))
        return self.only_computes


def _watches_clock(recorder: Recorder) -> bool:
    [use] = recorder.workers.ask(WatchClock(), ClockUse, "later call")
    recorder.workers.pause()
    recorder.calls += 1
    return use.watches
