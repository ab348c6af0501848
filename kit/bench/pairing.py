"""Measure one case, a pair at a time, in the quickest way that does not distort it."""

import copy
import math
import random
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from kit.bench import gpu, habits, regions, room, sharing, trial_runs
from kit.bench.bench import Bench
from kit.bench.gpu import Gpu
from kit.bench.imported import check_imported
from kit.bench.recorder import Recorder
from kit.bench.regions import ScriptSeries
from kit.bench.series import Series
from kit.bench.turns import Turns
from kit.envs.preparing import SideError
from kit.inputs.regions import lines_text, named
from kit.model.comparison import SIDES, Failure, Imported, Method, Which
from kit.model.samples import Pair
from kit.model.timeline import Moment
from kit.worker.messages import SetUp

KEPT_OUTPUTS = 3
# Reading a worker's activity takes time between turns, so only the first pairs do.
PROBED_PAIRS = 2
# Not the module's own generator, which a notebook may have seeded.
_random = random.Random()


class _Unsuited(Exception):
    """The sides cannot both be alive, for this reason."""

    def __init__(self, reason: str, method: Method = "apart") -> None:
        super().__init__(reason)
        self.method = method


class TooSlow(Exception):
    """The baseline's calls take this long, which is more than the case may spend for now."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Pairing:
    def __init__(self, bench: Bench, series: Series) -> None:
        self.bench = bench
        self.series = series
        self.once = bench.settings.once or bench.step.workload.runs_whole
        self.method: Method | None = series.method
        # A slower call gives up the pair. Only the baseline's counts, or a large regression would be what stops it.
        self.longest_call = math.inf
        self.why_apart = ""
        self.turns = Turns(bench.settings, series)
        self.gpus: set[Gpu] = set()
        self.gpu_throttled = False
        self.tf32 = False
        self.timelines: dict[Which, list[Moment]] = {}
        self.baseline_ran = False
        self.imported: dict[Which, dict[str, Imported]] = {}
        self.devices: dict[Which, str] = {}
        # The files that each side's first set-up wrote, and how many calls came before its late output.
        self.written: dict[Which, set[Path]] = {}
        self.late_generation = 0
        self.late_calls: dict[Which, int] = {}
        # None until the first outputs have been compared.
        self.outputs_differ: bool | None = None
        # Why some of a script's regions could not be judged.
        self.unseen = ""
        self._rival_waits = False
        self._needs_trial_run = bench.step.workload.form == "suite"
        self.folder = bench.owner.new_path("case")

    def measure(self, allowance: float, screening: bool = False) -> tuple[Pair, Method]:
        """Return one more pair. A failure that sharing a parent or the machine could explain is tried without."""
        while True:
            method = self.bench.resolve_method(self.method)
            try:
                if self._needs_trial_run:
                    self.once |= trial_runs.is_single_call(self.bench, self.series.case, method)
                    self._needs_trial_run = False
                if self._needs_rehearsal():
                    self._pair(method, 0, screening=True)
                    method = self.bench.resolve_method(self.method)
                return self._pair(method, allowance, screening), method
            except SideError as error:
                self.method = _safer(method, error.failure, self._rival_waits and not self.series.pairs)
                if self.method is None:
                    error.failure.baseline_ran |= self.baseline_ran or bool(self.series.pairs)
                    raise
            except _Unsuited as unsuited:
                self.method, self.why_apart = unsuited.method, str(unsuited)

    def _needs_rehearsal(self) -> bool:
        """A new environment compiles its modules on first use, which would count against a cold figure."""
        is_cold = self.once or self.bench.settings.metric != "time"
        return is_cold and self.bench.take_newness()

    def _pair(self, method: Method, allowance: float, screening: bool) -> Pair:
        began, bench = time.monotonic(), self.bench
        # A sweep keeps each case's compiled code, or it would spend its time compiling.
        is_swept = len(bench.step.cases) > 1 or bench.step.role == "implementation"
        keep = is_swept and bench.settings.metric != "first_call"
        caches = self.folder / "caches"
        if not keep:
            shutil.rmtree(caches, ignore_errors=True)
        cold = not _has_files(caches)
        # The baseline goes first at first, so that a fault of the workload's is not put down to the candidate.
        order = _random.sample(SIDES, 2) if self.series.pairs else list(SIDES)
        # Both sides get the same shuffle, so that it adds no noise where their heaps are alike.
        set_up = SetUp(self.series.case, None if bench.settings.judges_memory else _random.randrange(1, 2**32))
        may_be_long = not self.once and bench.settings.metric == "time" and bench.step.looks_late
        self.turns.begin(allowance, bench.start_seconds / len(bench.step.cases), screening, may_be_long)
        recorders: dict[Which, Recorder] = {}
        for group in together(order, method):
            recorders |= self._run(group, set_up, method, caches)
            self.baseline_ran |= "baseline" in group
        same_calls = recorders["baseline"].calls == recorders["candidate"].calls
        samples = {which: recorders[which].sample(cold, same_calls) for which in SIDES}
        for which, sample in samples.items():
            self.turns.seconds[which] = max(sample.typical + recorders[which].aside, 1e-9)
            sample.tracebacks += sorted(bench.launchers[which].import_tracebacks)[:10]
        has_compiled = keep and cold and _has_files(caches)
        self.series.compile_seconds = sum(sample.first_call for sample in samples.values()) if has_compiled else 0
        pair = Pair(
            baseline=samples["baseline"],
            candidate=samples["candidate"],
            generation=bench.generation,
            hash_seed=bench.hash_seed,
            screening=screening,
            apart=method in ("apart", "solo"),
            seconds=round(time.monotonic() - began, 3),
            start_seconds=round(bench.take_start_seconds(), 3),
            **self.turns.facts,
        )
        return self._with_regions(pair, recorders) if bench.outline else pair

    def _with_regions(self, pair: Pair, recorders: dict[Which, Recorder]) -> Pair:
        spans = {which: regions.spans_of(recorders[which].first) for which in SIDES}
        pair.regions = regions.paired(spans)
        if any(state.spans_cut_short for recorder in recorders.values() for state in recorder.first):
            self.unseen = "The script reads its clock too often to be followed to its end, so regions may be missing."
        elif pair.regions.keys() != spans["baseline"].keys() | spans["candidate"].keys():
            self.unseen = (
                "The sides took different paths through the script, and what only one of them timed is left out."
            )
        outline, workload = self.bench.outline, self.bench.step.workload
        assert outline is not None
        if isinstance(self.series, ScriptSeries) and not self.series.regions:
            chosen = regions.worth_judging(spans, are_chosen=outline.keeps_values)
            self.series.regions = named(chosen, workload.source)
        region = self.series.region
        lines = region.lines if region else workload.lines
        if lines and (region.key not in pair.regions if region else not pair.regions):
            side = next((w for w in SIDES if (region.key not in spans[w] if region else not spans[w])), None)
            cause = f"The script ended without reaching lines {lines_text(lines)}"
            raise SideError(Failure(side=side, kind="mismatch", cause=cause))
        return regions.narrowed(pair, region) if region else pair

    def about(self, series: Series) -> "Pairing":
        """Return this pairing as seen from one of its script's regions."""
        narrow = copy.copy(self)
        narrow.series = series
        return narrow

    def _run(self, group: list[Which], set_up: SetUp, method: Method, caches: Path) -> dict[Which, Recorder]:
        recorders: dict[Which, Recorder] = {}
        files = None if self.series.pairs or len(self.written) == len(SIDES) else self._watch_files()
        is_shared = len(group) > 1 and not self.once
        self._rival_waits = False
        with self.bench.teams(group, set_up, method, caches, chronicled=self._is_showcase) as teams:
            for which, team, family in teams:
                probes = len(self.series.pairs) < PROBED_PAIRS or self.turns.facts["long"]
                recorder = recorders[which] = Recorder(team, family, self.bench.settings.judges_memory, probes)
                self._first_call(which, recorder)
                if files:
                    self.written.setdefault(which, files.written())
                if self.once:
                    # It has made its one call, and its rival need not meet its files or servers.
                    team.dismiss()
                    continue
                self.turns.warm_up(which, recorder)
                if which == "baseline" and self.turns.seconds[which] > self.longest_call:
                    raise TooSlow(self.turns.seconds[which])
                if is_shared:
                    self._rival_waits = len(recorders) < len(group)
                    self._check_suited(recorders)
            if not self.once:
                self.turns.take(recorders, on_cpu=set(self.devices.values()) == {"cpu"})
                self._rival_waits = False
                if is_shared:
                    self._check_suited(recorders)
                for which, recorder in recorders.items():
                    self._end(which, recorder)
        if self._is_showcase:
            self.timelines |= {which: recorder.timeline() for which, recorder in recorders.items()}
        return recorders

    @property
    def _is_showcase(self) -> bool:
        """The first pair is also watched over time, unless it is one of a sweep's."""
        return not self.series.pairs and len(self.bench.step.cases) == 1

    def _watch_files(self) -> sharing.Files:
        given = [*self.series.case.values(), *self.bench.step.workload.arguments]
        named = sharing.named_paths([text for text in given if isinstance(text, str) and text], [self.bench.folder])
        return sharing.Files([self.bench.folder, *self.bench.named_paths, *named])

    def _check_suited(self, recorders: dict[Which, Recorder]) -> None:
        for which, recorder in recorders.items():
            if reason := recorder.habits.against_stops(on_cpu=self.devices[which] == "cpu"):
                raise _Unsuited(reason)
            if self._rival_waits and not room.fits_twice_in_memory(recorder.first):
                raise _Unsuited("two of its workers do not fit in memory", "solo")
            if room.crowds_gpu(recorder.first, self._rival_waits):
                raise _Unsuited("two of its workers do not fit on the GPU")
        if habits.stops_distort([recorder.habits for recorder in recorders.values()]):
            raise _Unsuited("its first calls after a pause take another time than the rest")
        if len(self.written) == len(SIDES) and (shared := self.written["baseline"] & self.written["candidate"]):
            raise _Unsuited(f"both sides write {min(shared).name}")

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

    def late_output(self, which: Which) -> Path:
        return self.folder / which / f"{self.late_generation}.late"

    def _first_call(self, which: Which, recorder: Recorder) -> None:
        recorder.first_call(self.output_path(which))
        self.imported[which] = check_imported(which, self.bench.prepared[which], recorder.first[0])
        self.devices[which] = recorder.first[0].device
        self.tf32 |= recorder.first[0].tf32
        self.gpus |= {found for state in recorder.first if (found := gpu.find(state.gpu))}

    def _end(self, which: Which, recorder: Recorder) -> None:
        generation = self.bench.generation
        # Where the first calls agree, the second pair shows whether late ones do.
        checks_late = self.outputs_differ is False and len(self.late_calls) < 2 and generation in self.outputs(which)
        if checks_late:
            self.late_generation, self.late_calls[which] = generation, recorder.calls
        recorder.finish(self.late_output(which) if checks_late else None)
        whole_device = self.bench.settings.metric in ("cmem", "gmem")
        if whole_device or self._is_showcase:
            recorder.observe(self.turns.seconds[which], whole_device)
        self.gpu_throttled |= recorder.throttled
        recorder.team.pause()


def together(sides: Sequence[Which], method: Method) -> list[list[Which]]:
    """Group the sides that are alive at the same time."""
    return [[which] for which in sides] if method in ("apart", "solo") else [list(sides)]


def _has_files(folder: Path) -> bool:
    return any(path.is_file() for path in folder.rglob("*"))


def _safer(method: Method, failure: Failure, rival_waits: bool) -> Method | None:
    # The stopped rival may hold a port or a lock that this side needs.
    if failure.kind == "memory" or (rival_waits and failure.kind in ("error", "timeout")):
        return "solo" if method != "solo" else None
    if failure.kind in ("crash", "timeout") or failure.blames_fork:
        return {"forked": "fresh", "apart": "solo"}.get(method)  # type: ignore[return-value]
    return None
