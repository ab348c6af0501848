"""Two sides, ready to be started on any case: by forking where that is safe, and otherwise afresh."""

import contextlib
import secrets
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from kit.engine.regions import renumbered
from kit.engine.workers import shared_files
from kit.engine.workers.group import WorkerGroup
from kit.engine.workers.launcher import Launcher
from kit.engine.workers.monitors import ProcessTree, TimelineRecorder
from kit.engine.workers.processes import Supervisor
from kit.envs.prepared import SideError, Sides
from kit.inputs.line_numbers import line_numbers
from kit.model.comparison import SIDES, Method, Which
from kit.model.plan import Step
from kit.model.workload import Region
from kit.timing import nvml
from kit.worker.messages import Ready, SetUp


class WorkerPool:
    def __init__(self, step: Step, prepared: Sides, device: str, generation: int = 0) -> None:
        self.step = step
        self.settings = step.settings
        self.prepared = prepared
        self.device = device
        self.owner = Supervisor()
        self.launchers = {which: Launcher(which, prepared[which], step, device, self.owner) for which in SIDES}
        self.line_numbers = {
            which: None if source == step.workload.source else line_numbers(source, step.workload.source)
            for which, source in ((which, self.launchers[which].program.source) for which in SIDES)
        }
        launcher = self.launchers["baseline"]
        beside = Path(step.workload.path if launcher.prepared.project and step.workload.path else launcher.program.path)
        beside = beside.resolve().parent
        # Where one side may find what the other has written.
        self.folder = launcher.shared_folder or beside
        folders = [self.folder, beside]
        self.named_paths = shared_files.named_paths(shared_files.texts_in(step.workload), folders)
        self.why_apart = ""
        self.generation = generation
        self.hash_seed = 0
        self._unbilled = 0.0
        self._is_new = any(side.is_new for side in prepared.values())
        # A sweep keeps its compiled code, or it would spend its time compiling.
        is_swept = len(step.cases) > 1 or step.role == "implementation"
        self.keeps_caches = is_swept and step.deciding_figures[0] != "first_call"
        # What the latest workers' calls have left in their own folders.
        self.cached: dict[Which, set[Path]] = {}
        self.has_audited_forks = False
        self.start_seconds = 0.0
        self.started_at: float | None = None
        self._late_imports: dict[Which, Sequence[str]] = {}
        self.method: Method = "forked"
        # A fork starts warm and shares pages, which is just what these metrics measure.
        self._usual: Method = "fresh" if self.settings.metric in ("first_call", "host_memory") else "forked"
        if self.settings.metric in ("cmem", "gmem"):
            self.method = "solo"
        elif step.workload.form == "script" or step.workload.command:
            self.method = "fresh"

    def label(self, which: Which) -> str:
        return self.prepared[which].side.label

    def own_span(self, which: Which, region: Region) -> tuple[str, str]:
        """Return a region's ends by the lines of this side's own script."""
        if (numbers := self.line_numbers[which]) is None:
            return region.start, region.end
        own = {shown: line for line, shown in numbers.items()}
        return renumbered(region.start, own), renumbered(region.end, own)

    def take_newness(self) -> bool:
        """Return True once, if either environment has just been built."""
        was_new, self._is_new = self._is_new, False
        return was_new

    def close(self) -> None:
        try:
            self.stop_fork_servers()
            for launcher in self.launchers.values():
                launcher.folders.hand_back()
        finally:
            self.owner.close()

    @property
    def age(self) -> float:
        """How long the fork servers have served, in multiples of what they took to start."""
        return (time.monotonic() - self.started_at) / self.start_seconds if self.started_at else 0

    def stop_fork_servers(self) -> None:
        for launcher in self.launchers.values():
            launcher.end_fork_server()
        self.started_at = None

    def take_start_seconds(self) -> float:
        """Return the time that fork servers have taken to start since the last pair."""
        seconds, self._unbilled = self._unbilled, 0.0
        return seconds

    def compile_imports(self) -> None:
        """A new environment compiles its modules as they are first imported. That belongs to the install."""
        if self._is_new and self.method == self._usual == "forked":
            # A failure here comes again with the first pair.
            with contextlib.suppress(SideError):
                self._start_fork_servers()
            if self.start_seconds > 1:
                self.stop_fork_servers()
            self._unbilled = 0.0

    def resolve_method(self, wanted: Method | None) -> Method:
        """Start the fork servers if they are needed, and return the method that the next pair will use."""
        wanted = wanted or self._usual
        if self.method == "forked" and wanted not in ("fresh", "solo"):
            if self.started_at is None:
                self._start_fork_servers()
            if self.method == "forked":
                return wanted
        self.stop_fork_servers()
        self._next_generation()
        return "solo" if self.method == "solo" or wanted in ("apart", "solo") else "fresh"

    def loop_method(self, pairs_method: Method | None) -> Method:
        """Plain loops get new processes. A sweep's cases share their imports, so there one such check serves all."""
        may_fork = len(self.step.cases) > 1 and self.has_audited_forks and pairs_method in ("forked", "apart")
        return "apart" if may_fork else "solo"

    def repeating_method(self) -> Method:
        """Return the quickest way to show again, one side at a time, a growth that new processes have shown.

        Forks keep what any process does, and since nothing is timed, their server can do the set-up's imports too.
        """
        for which, launcher in self.launchers.items():
            launcher.program = launcher.program._replace(late_imports=self._late_imports.get(which, ()))
        return "apart"

    def _next_generation(self) -> None:
        """Both sides share a hash seed, and each generation draws another."""
        self.generation += 1
        self.hash_seed = 1 + secrets.randbelow(2**32 - 1)

    def _start_fork_servers(self) -> None:
        self._next_generation()
        began, files = time.monotonic(), shared_files.Files(self.named_paths)
        try:
            for launcher in self.launchers.values():
                launcher.start_fork_server(self.hash_seed)
            forkable = [launcher.wait_for_fork_server() for launcher in self.launchers.values()]
        except BaseException:
            self.stop_fork_servers()
            raise
        self.started_at = time.monotonic()
        self.start_seconds = self.started_at - began
        self._unbilled += self.start_seconds
        if written := files.written():
            self.method, self.why_apart = "solo", f"its imports write {min(written).name}"
        elif not all(forkable):
            self.method = "fresh"

    @contextlib.contextmanager
    def worker_groups(
        self,
        sides: Sequence[Which],
        order: SetUp,
        method: Method,
        variables: dict[str, str] | None = None,
        records_timeline: bool = False,
    ) -> Iterator[Iterator[tuple[Which, WorkerGroup, ProcessTree]]]:
        """Yield an iterator that sets the sides up one at a time, each stopped before the next begins."""
        started: dict[Which, WorkerGroup] = {}
        after_set_up: dict[Which, set[Path]] = {}

        def set_up() -> Iterator[tuple[Which, WorkerGroup, ProcessTree]]:
            if method in ("fresh", "solo"):
                for which in sides:
                    started[which] = self.launchers[which].start_fresh(self.hash_seed, variables)
                for workers in started.values():
                    workers.collect(Ready, "imports")
                    workers.pause()
            for which in sides:
                launcher = self.launchers[which]
                if which not in started:
                    started[which] = launcher.fork()
                gpus = nvml.visible() if records_timeline and self.device == "cuda" else []
                timeline = TimelineRecorder(gpus) if records_timeline else None
                process_tree = ProcessTree(started[which], timeline, counts_workers=not self.step.workload.command)
                own = order._replace(params=launcher.params(order.params))
                ready = started[which].ask(own, Ready, "set-up", process_tree)[0]
                self._late_imports.setdefault(which, ready.late_imports)
                if not order.is_trial:
                    after_set_up[which] = launcher.folders.contents()
                yield which, started[which], process_tree
                if len(sides) > 1:
                    started[which].pause()

        try:
            yield set_up()
        finally:
            try:
                # The workers of a pair that is given up have temporary files to remove, too.
                for workers in started.values():
                    workers.dismiss()
            finally:
                for workers in started.values():
                    workers.end()
                self._clear_caches(after_set_up)

    def _clear_caches(self, after_set_up: dict[Which, set[Path]]) -> None:
        """What a set-up has cached only saves time. What a call has cached would spare the next first call its work."""
        for which, earlier in after_set_up.items():
            folders = self.launchers[which].folders
            added = folders.contents() - earlier
            if not self.keeps_caches:
                folders.restore(earlier)
            elif any(path.is_file() for path in added):
                self.cached[which] = added

    def remove_cached(self, cached: dict[Which, set[Path]]) -> None:
        for which, paths in cached.items():
            folders = self.launchers[which].folders
            folders.restore(folders.contents() - paths)
