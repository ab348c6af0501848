"""Take one side through its part of a pair, and turn its replies into a sample."""

import math
import statistics
from collections.abc import Iterable
from pathlib import Path

from kit.base.figures import MIB
from kit.engine.pairs import cutoffs, growth
from kit.engine.pairs.activity import ActivityLog
from kit.engine.pairs.calibration import TURN_SECONDS
from kit.engine.workers.group import WorkerGroup
from kit.engine.workers.monitors import ProcessTree, Steady, TimelineRecorder
from kit.model.samples import Sample
from kit.timing import nvml
from kit.timing.nvml import Gpu
from kit.timing.timeline import TimelinePoint
from kit.worker.messages import (
    Call,
    Describe,
    Loop,
    Looped,
    Repeat,
    Repeated,
    State,
    StepLimit,
    StepsSeen,
    Timings,
    Turn,
)

MAX_WARM_UP_TURNS = 8
SLOW_CALL = 0.1
# A turn that takes this long, where 10 ms were expected, is cut short, unless it has a limit of its own.
MAX_TURN_SECONDS = 0.25
OBSERVED_SECONDS = 3 * nvml.UTILIZATION_LAG
# A pair is short and its heap is shuffled, so only this much growth shows in one.
LEAK_FLOOR = 2 * MIB


class Recorder:
    def __init__(self, workers: WorkerGroup, process_tree: ProcessTree, watch_turns: bool, probes: bool) -> None:
        self.workers = workers
        self.process_tree = process_tree
        # Watching takes a little CPU, so timed turns go without unless memory is what is judged.
        self.watch = process_tree if watch_turns else None
        self.probes = probes
        self.ranks = len(workers.processes)
        self.activity = ActivityLog()
        self.first: list[State] = []
        self.last: list[State] = []
        self.tree_peak_after_first = 0
        self.turns: list[list[Timings]] = []
        self.repeated: list[Repeated] = []
        self.calls = 1
        self.steady: Steady | None = None
        self.tracebacks: set[str] = set()
        self.timeline_recorder: TimelineRecorder | None = None
        # The most that waiting for the device added to the last block of the calibration.
        self.overlap = 0.0
        self.asides: list[float] = []
        self.gpu_in_use: Gpu | None = None
        self.throttled = False

    def first_call(self, output: Path | None, step_limit: StepLimit, cutoff: float | None = None) -> None:
        order = Call(str(output) if output else None, step_limit=step_limit)
        watch = cutoffs.stopping(self.workers, cutoff, self.process_tree)
        self.first = self.last = self.workers.ask(order, State, "first call", watch)
        self.gpu_in_use = nvml.find(self.first[0].gpu)
        self.process_tree(is_last=True)
        # The timeline goes on only in a turn that is not timed.
        self.timeline_recorder, self.process_tree.timeline_recorder = self.process_tree.timeline_recorder, None
        self.tree_peak_after_first = self.process_tree.peak
        self.tracebacks |= self.workers.tracebacks()

    @property
    def first_seconds(self) -> float:
        return max(state.first_call for state in self.first)

    @property
    def steps(self) -> StepsSeen:
        return StepsSeen(*self.first[0].steps)

    @property
    def aside(self) -> float:
        """The untimed set-up that each call needs. A turn has to fit that in too."""
        return statistics.median(self.asides or [0])

    def run(self, turn: Turn, core: int | None = None) -> list[Timings]:
        turn = turn._replace(probe=self.probes)
        if self.ranks == 1:
            # Ranks must all make the same calls, and they need every core.
            turn = turn._replace(core=core, limit=turn.limit or MAX_TURN_SECONDS)
        replies = self.workers.ask(
            turn, Timings, "later call", self.watch, extra_time=5 + (turn.limit or 0) if turn.total > 1 else 0
        )
        self.calls += replies[0].calls
        self.asides.append(max(reply.aside for reply in replies))
        # Read at once, since a GPU that has gone idle is not throttled.
        self.throttled |= self.gpu_in_use is not None and self.gpu_in_use.is_throttled()
        self.activity.add(replies, was_stopped=core is not None)
        return replies

    def loop(self, turn: Turn, count: int, limit: float) -> None:
        """Time turns in a row, after a lead-in that uses up whatever was prefetched while the worker was idle."""
        wanted = count + count // 2
        if self.ranks > 1:
            turns = [self.run(turn) for _ in range(wanted)]
        else:
            [reply] = self.workers.ask(
                Loop(wanted, turn.blocks, turn.calls, limit), Looped, "later call", self.watch, limit
            )
            turns = [[Timings(*fields)] for fields in reply.turns]
            self.calls += sum(timings.calls for [timings] in turns)
        self.turns = turns[len(turns) // 3 :]

    def repeat(self, blocks: int, calls: int, limit: float) -> None:
        """Time a plain loop. Ranks must all make the same calls, so none may stop early."""
        order = Repeat(blocks, calls, *((limit, growth.max_bytes()) if self.ranks == 1 else (None, None)))
        self.repeated = self.workers.ask(order, Repeated, "later call", self.process_tree, limit)
        self.calls += self.repeated[0].calls

    def calibrate(self) -> tuple[float, int]:
        """Call until the time stops falling. Return it, and the calls that a later fork needs to get there."""
        before, calls = self.first_seconds, 1
        for attempt in range(MAX_WARM_UP_TURNS):
            replies = self.run(Turn(1, calls))
            seconds, self.overlap = (
                max(timings.seconds[0] for timings in replies),
                max(timings.overlap for timings in replies),
            )
            seconds += self.aside
            before += 0 if attempt else self.aside
            steady = 0.7 * before < seconds < 1.5 * before
            if steady and seconds > SLOW_CALL:
                # The call before this one was already as fast, so it need not be thrown away.
                return seconds, max(0, self.calls - calls - 2)
            if steady and attempt and seconds * calls > TURN_SECONDS / 2:
                break
            before, calls = seconds, max(1, min(100 * calls, int(TURN_SECONDS / max(seconds, 1e-8))))
        return seconds, self.calls - 1

    def finish(self, late_output: Path | None) -> None:
        self.process_tree()
        self.last = self.workers.ask(Describe(), State, "later call")
        if late_output:
            self.workers.ask(Call(str(late_output)), State, "later call")
        self.tracebacks |= self.workers.tracebacks()

    def observe(self, seconds: float, whole_device: bool) -> None:
        """Run one long untimed turn, for what cannot be read during a short one."""
        device = self.gpu_in_use
        if not device and not whole_device:
            return
        if self.timeline_recorder:
            self.timeline_recorder.resume()
        self.steady = Steady(ProcessTree(self.workers, self.timeline_recorder), device, whole_device)
        length = OBSERVED_SECONDS if device else 0.2
        turn = Turn(1, max(2 if whole_device else 1, math.ceil(length / seconds)))
        self.workers.ask(turn, Timings, "later call", self.steady, extra_time=self.workers.timeout)
        self.throttled |= self.steady.throttled

    def timeline(self) -> list[TimelinePoint]:
        return (
            self.timeline_recorder.points(self.gpu_in_use, sum(state.unmapped for state in self.first))
            if self.timeline_recorder
            else []
        )

    def sample(self, cold: bool, same_calls: bool) -> Sample:
        """With unequal numbers of calls, a leak common to both sides would skew the peaks at the end."""
        described = self.last if same_calls else self.first
        process_tree = self.process_tree.peak if same_calls else self.tree_peak_after_first
        process_tree += sum(reply.unmapped for reply in described) if process_tree else 0
        turns = [[float(f"{s:.5g}") for s in _slowest(reply.seconds for reply in turn)] for turn in self.turns]
        turns += [[float(f"{s:.5g}")] for s in _slowest(reply.seconds for reply in self.repeated)]
        sample = Sample(
            first_call=self.first_seconds,
            cold=cold,
            turns=turns or [[self.first_seconds]],
            calls=self.calls,
            aside=self.aside,
            import_memory=_mib(_total(reply.import_size for reply in self.first)),
            tracebacks=sorted(self.tracebacks)[:10],
            iterator=self.first[0].iterator,
            threads=self.last[0].threads,
            host_memory=_mib(max(process_tree, sum(reply.peak for reply in described))),
            gpu_memory=_mib(_total(reply.gpu_peak for reply in described)),
        )
        if self.first[0].is_cut_off:
            # Its peaks were still to come.
            return sample.model_copy(update={"cut_off": True, "host_memory": None, "gpu_memory": None})
        if self.steady:
            sample.gpu_utilization = self.steady.utilization
            sample.cmem, sample.gmem = _mib(self.steady.cmem), _mib(self.steady.gmem)
            sample.shared_memory = _mib(self.steady.shared)
        if self.turns:
            self._add_turn_figures(sample)
        if self.repeated:
            sample.host_growth, sample.gpu_growth = growth.of_loop(self.repeated)
        if self.steps.period:
            sample.calls, sample.step_seconds = self.steps.steps, self.steps.period
        if followed := [Repeated(*memory) for state in self.first if (memory := StepsSeen(*state.steps).memory)]:
            sample.host_growth, sample.gpu_growth = growth.of_loop(followed)
        return sample

    def _add_turn_figures(self, sample: Sample) -> None:
        calls = sum(turn[0].calls for turn in self.turns)
        events = [event for turn in self.turns for event in _slowest(reply.events for reply in turn)]
        sample.event_time = statistics.median(events) if events else None
        shares = (max(r.overlap / max(r.calls * max(r.seconds), 1e-9) for r in turn) for turn in self.turns)
        sample.wait_share = round(statistics.median(shares), 4)
        sample.cpu_time = sum(reply.cpu for turn in self.turns for reply in turn) / calls
        sample.switches = sum(reply.switches for turn in self.turns for reply in turn) / calls
        for name, gauge in (("host_growth", "resident"), ("gpu_growth", "gpu_allocated")):
            sizes = [_total(getattr(reply, gauge) for reply in turn) or 0 for turn in self.turns]
            setattr(sample, name, growth.per_call(sizes, calls / len(self.turns), LEAK_FLOOR))
        if self.ranks > 1:
            by_rank = zip(*self.turns, strict=True)
            sample.rank_times = [statistics.fmean(s for reply in rank for s in reply.seconds) for rank in by_rank]


def _slowest(ranks: Iterable[list[float]]) -> list[float]:
    return [max(block) for block in zip(*ranks, strict=False)]


def _total(figures: Iterable[int | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return sum(known) if known else None


def _mib(size: float | None) -> float | None:
    return None if size is None else round(size / MIB, 2)
