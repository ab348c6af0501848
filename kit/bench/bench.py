"""Two sides, ready to be started on any case: by forking where that is safe, and otherwise afresh."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from kit.bench.launcher import Launcher
from kit.bench.processes import Supervisor
from kit.bench.team import Team
from kit.bench.watching import Family
from kit.envs.preparing import Prepared
from kit.model.comparison import SIDES, Method, Which
from kit.model.plan import Step
from kit.worker.messages import Ready, SetUp


class Bench:
    def __init__(self, step: Step, prepared: dict[Which, Prepared], device: str, generation: int = 0) -> None:
        self.step = step
        self.settings = step.settings
        self.prepared = prepared
        self.device = device
        self.owner = Supervisor()
        self.launchers = {which: Launcher(which, prepared[which], step, device, self.owner) for which in SIDES}
        self.workload_path = self.launchers["baseline"].program.path
        self.generation = generation
        self._is_new = any(side.is_new for side in prepared.values())
        self.start_seconds = 0.0
        self.started_at: float | None = None
        self.method: Method = "forked"
        if self.settings.metric in ("cmem", "gmem"):
            self.method = "solo"
        elif self.settings.metric in ("first_call", "host_memory") or step.workload.form == "script":
            # A fork starts warm and shares pages, which is just what these measure.
            self.method = "fresh"

    def label(self, which: Which) -> str:
        return self.prepared[which].side.label

    def take_newness(self) -> bool:
        """Return True once, if either environment has just been built."""
        was_new, self._is_new = self._is_new, False
        return was_new

    def close(self) -> None:
        try:
            self.retire_parents()
        finally:
            self.owner.close()

    @property
    def age(self) -> float:
        """How long the parents have served, in multiples of what they took to start."""
        return (time.monotonic() - self.started_at) / self.start_seconds if self.started_at else 0

    def retire_parents(self) -> None:
        for launcher in self.launchers.values():
            launcher.end_parent()
        self.started_at = None

    def resolve_method(self, wanted: Method | None) -> Method:
        """Start the parents if they are needed, and return the method that the next pair will use."""
        method = wanted if wanted in ("fresh", "solo") and self.method != "solo" else self.method
        if method != "forked":
            self.retire_parents()
            self.generation += 1
        elif self.started_at is None:
            self._start_parents()
            return self.method
        return method

    def _start_parents(self) -> None:
        self.generation += 1
        began = time.monotonic()
        try:
            for launcher in self.launchers.values():
                launcher.start_parent(self.generation)
            forkable = [launcher.parent_can_fork() for launcher in self.launchers.values()]
        except BaseException:
            self.retire_parents()
            raise
        self.started_at = time.monotonic()
        self.start_seconds = self.started_at - began
        if not all(forkable):
            self.method = "fresh"
            self.retire_parents()

    @contextlib.contextmanager
    def teams(
        self,
        sides: Sequence[Which],
        order: SetUp,
        method: Method,
        caches: Path,
        variables: dict[str, str] | None = None,
    ) -> Iterator[Iterator[tuple[Which, Team, Family]]]:
        """Yield an iterator that sets the sides up one at a time, each stopped once it is ready."""
        started: dict[Which, Team] = {}

        def set_up() -> Iterator[tuple[Which, Team, Family]]:
            if method != "forked":
                for which in sides:
                    started[which] = self.launchers[which].start_fresh(self.generation, caches / which, variables)
                for team in started.values():
                    team.collect(Ready, "imports")
                    team.pause()
            for which in sides:
                launcher = self.launchers[which]
                if method == "forked":
                    started[which] = launcher.fork(caches / which)
                family = Family(started[which])
                started[which].ask(order._replace(params=launcher.params(order.params)), Ready, "set-up", family)
                yield which, started[which], family

        try:
            yield set_up()
            for team in started.values():
                team.dismiss()
        finally:
            for team in started.values():
                team.end()
