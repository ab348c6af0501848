"""Measure one case, a pair at a time."""

import math
import random
import shutil
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from kit.bench import gpu, machine, pace, watching
from kit.bench.bench import Bench
from kit.bench.imported import check_imported
from kit.bench.recorder import Recorder
from kit.bench.series import Series
from kit.bench.verdicts import total_log_ratio, typical_log_ratio
from kit.envs.preparing import SideError
from kit.model.comparison import SIDES, Failure, Imported, Method, Which
from kit.model.samples import Pair
from kit.worker.messages import SetUp, Turn

KEPT_OUTPUTS = 3


class Pairing:
    def __init__(self, bench: Bench, series: Series) -> None:
        self.bench = bench
        self.series = series
        self.once = bench.settings.once or bench.step.workload.form == "script"
        self.method: Method | None = series.method
        self.seconds: dict[Which, float] = {}
        self.warm_up: dict[Which, int] = {}
        self.gpu_throttled = False
        self.baseline_ran = False
        self.imported: dict[Which, dict[str, Imported]] = {}
        self.devices: dict[Which, str] = {}
        self._rival_waits = False
        self.folder = bench.owner.new_path("case")

    def measure(self, allowance: float, thorough: bool = True) -> tuple[Pair, Method]:
        """Return one more pair. A failure that sharing a parent or the machine could explain is tried without."""
        while True:
            method = self.bench.resolve_method(self.method)
            try:
                if self._needs_rehearsal():
                    self._pair(method, 0, thorough=False)
                    method = self.bench.resolve_method(self.method)
                pair = self._pair(method, allowance, thorough)
            except SideError as error:
                self.method = _safer(method, error.failure, self._rival_waits and not self.series.pairs)
                if self.method is None:
                    error.failure.baseline_ran = self.baseline_ran or bool(self.series.pairs)
                    raise
                continue
            except _Crowded:
                self.method = "solo"
                continue
            return pair, method

    def _needs_rehearsal(self) -> bool:
        """A new environment compiles its modules on first use, which would count against a cold figure."""
        is_cold = self.once or self.bench.settings.metric != "time"
        return is_cold and self.bench.take_newness()

    def _pair(self, method: Method, allowance: float, thorough: bool) -> Pair:
        began = time.monotonic()
        # A sweep keeps each case's compiled code, or it would spend its time compiling.
        keep = len(self.bench.step.cases) > 1 and self.bench.settings.metric != "first_call"
        caches = self.folder / "caches"
        if not keep:
            shutil.rmtree(caches, ignore_errors=True)
        cold = not any(path.is_file() for path in caches.rglob("*"))
        # The baseline goes first at first, so that a fault of the workload's is not put down to the candidate.
        order = random.sample(SIDES, 2) if self.series.pairs else list(SIDES)
        recorders: dict[Which, Recorder] = {}
        load, self._rival_waits = None, False
        # Both sides get the same shuffle, so that it adds no noise where their heaps are alike.
        set_up = SetUp(self.series.case, None if self.bench.settings.judges_memory else random.randrange(1, 2**32))
        for group in together(order, method):
            with self.bench.teams(group, set_up, method, caches) as teams:
                for which, team, family in teams:
                    recorders[which] = Recorder(team, family, self.bench.settings.judges_memory)
                    self._begin(which, recorders[which])
                    self._rival_waits = len(recorders) < len(group)
                    if self._rival_waits:
                        _check_room(recorders[which])
                if not self.once:
                    load = self._take_turns({which: recorders[which] for which in group}, allowance, thorough)
                    for which in group:
                        self._end(which, recorders[which])
            self.baseline_ran |= "baseline" in group
        same_calls = recorders["baseline"].calls == recorders["candidate"].calls
        samples = {which: recorders[which].sample(cold, same_calls) for which in SIDES}
        self.seconds = {which: max(samples[which].typical, 1e-9) for which in SIDES}
        seconds = round(time.monotonic() - began, 3)
        return Pair(
            baseline=samples["baseline"],
            candidate=samples["candidate"],
            generation=self.bench.generation,
            seconds=seconds,
            load=load,
        )

    def outputs(self, which: Which) -> dict[int, Path]:
        """Return a side's saved first-call outputs, by generation."""
        return dict(sorted((int(path.stem), path) for path in (self.folder / which).glob("*.json")))

    def output_path(self, which: Which) -> Path | None:
        """Return where the next first call should save its output, if that would tell anything new."""
        saved = self.outputs(which)
        if self.bench.generation in saved or len(saved) >= KEPT_OUTPUTS:
            return None
        (self.folder / which).mkdir(parents=True, exist_ok=True)
        return self.folder / which / f"{self.bench.generation}.json"

    def _begin(self, which: Which, recorder: Recorder) -> None:
        recorder.first_call(self.output_path(which))
        self.imported[which] = check_imported(which, self.bench.prepared[which], recorder.first[0])
        self.devices[which] = recorder.first[0].device
        if self.once:
            return
        if which not in self.warm_up:
            self.seconds[which], self.warm_up[which] = recorder.calibrate()
        elif calls := self._warm_up_calls(which):
            recorder.run(Turn(1, calls))

    def _warm_up_calls(self, which: Which) -> int:
        # The same on both sides where that is cheap, so that they are in the same state when timed.
        most = max(self.warm_up.values())
        if self.bench.settings.judges_memory:
            return min(self.warm_up.values())
        return most if most * self.seconds[which] < 8 * pace.TURN_SECONDS else self.warm_up[which]

    def _take_turns(self, recorders: dict[Which, Recorder], allowance: float, thorough: bool) -> float | None:
        """Return how many cores other programs kept busy meanwhile."""
        memory = self.bench.settings.judges_memory
        seconds = {which: self.seconds.get(which) or max(self.seconds.values()) for which in SIDES}
        thorough = thorough and not memory and self._may_hide_stalls()
        chosen = pace.choose(seconds, allowance, self.bench.settings.ranks, thorough, alike=memory)
        self._even_out(recorders)
        began, others = time.monotonic(), self._others_cpu(recorders)
        for _ in range(chosen.turns):
            core = machine.current_core()
            for which in random.sample(list(recorders), len(recorders)):
                recorders[which].timed_turn(chosen.turn[which], core)
        return round(max(0, self._others_cpu(recorders) - others) / (time.monotonic() - began), 2)

    def _even_out(self, recorders: dict[Which, Recorder]) -> None:
        """After calibration the sides have made different numbers of calls. Catch up, where that is cheap."""
        most = max(recorder.calls for recorder in recorders.values())
        for which, recorder in recorders.items():
            behind = most - recorder.calls
            if behind and behind * self.seconds[which] < 20 * pace.TURN_SECONDS:
                recorder.run(Turn(1, behind))

    def _may_hide_stalls(self) -> bool:
        """The first pair shows whether to look: not if the typical call is beyond the margin and the totals agree."""
        pairs = self.series.pairs
        if not pairs:
            return False
        typical = statistics.median(map(typical_log_ratio, pairs))
        total = statistics.median(map(total_log_ratio, pairs))
        return typical <= math.log1p(self.series.margin) or abs(total - typical) >= 0.1

    def _others_cpu(self, recorders: dict[Which, Recorder]) -> float:
        ours = time.process_time() + sum(watching.cpu_seconds(recorder.team) for recorder in recorders.values())
        return machine.busy_seconds() - ours

    def _end(self, which: Which, recorder: Recorder) -> None:
        recorder.describe()
        device = gpu.find(recorder.last[0].gpu)
        self.gpu_throttled |= device is not None and device.is_throttled()
        whole_device = self.bench.settings.metric in ("cmem", "gmem")
        if whole_device or (not self.series.pairs and len(self.bench.step.cases) == 1):
            recorder.observe(self.seconds[which], whole_device)


def together(sides: Sequence[Which], method: Method) -> list[list[Which]]:
    """Group the sides that are alive at the same time."""
    return [[which] for which in sides] if method == "solo" else [list(sides)]


class _Crowded(Exception):
    """A second worker as large as the first would not fit in memory."""


def _check_room(recorder: Recorder) -> None:
    if sum(reply.peak - reply.unmapped for reply in recorder.first) > psutil.virtual_memory().available:
        raise _Crowded


def _safer(method: Method, failure: Failure, rival_waits: bool) -> Method | None:
    # The stopped rival may hold a port or a lock that this side needs.
    if failure.kind == "memory" or (rival_waits and failure.kind in ("error", "timeout")):
        return "solo" if method != "solo" else None
    blames_fork = failure.kind in ("crash", "timeout") or failure.blames_fork
    return "fresh" if method == "forked" and blames_fork else None
