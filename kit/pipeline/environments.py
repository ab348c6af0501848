"""The environments of a run's steps, each built once, and the device that they share."""

import contextlib
from collections.abc import Callable, Collection, Sequence

from kit.base.locks import locked
from kit.engine import device_selection
from kit.engine.device_selection import DeviceChoice
from kit.envs import cache
from kit.envs.contents import SideContents
from kit.envs.indexes import Indexes
from kit.envs.prepared import SideError, Sides
from kit.envs.preparing import blaming, prepare, shared_words
from kit.envs.uv import InstallError
from kit.inputs import sides
from kit.inputs.sides import Words, name_of
from kit.model.comparison import SIDES, Failure, Which
from kit.model.plan import Step
from kit.model.side import Side

ReadSide = Callable[[Words, Step, Collection[str]], SideContents | None]


class Environments(contextlib.ExitStack):
    """What it has built cannot be pruned until it is closed."""

    def __init__(self, readers: Sequence[ReadSide]) -> None:
        super().__init__()
        self._readers = readers
        self._prepared: dict[str, Sides | SideError] = {}
        self._devices: dict[str, DeviceChoice] = {}
        self._auto: DeviceChoice | None = None

    def prepare(self, step: Step) -> Sides:
        """Return both sides, and build what is missing. A side that cannot be installed raises `SideError`."""
        key = _key(step)
        if key not in self._prepared:
            try:
                self._prepared[key] = self._build(step)
            except SideError as error:
                self._prepared[key] = error
        prepared = self._prepared[key]
        if isinstance(prepared, SideError):
            raise prepared
        return prepared

    def indexes(self, step: Step) -> Indexes:
        """Return where the candidate's packages come from. An environment file may name indexes of its own."""
        with contextlib.suppress(InstallError):
            return self._read(step.candidate, step, needed=()).sources
        # A side that does not build fails when it is measured.
        return Indexes.of(step.settings)

    def choose_device(self, step: Step) -> DeviceChoice:
        """Return the device that this step would use by itself. If it has to leave the GPU, so do all others."""
        key = _key(step)
        if key not in self._devices:
            self._devices[key] = device_selection.choose(step, self.prepare(step))
        if self._devices[key].problem and self._auto is None:
            self._auto = self._devices[key]
        return self._devices[key]

    def device(self, step: Step) -> DeviceChoice:
        """Comparisons are set against each other, as a fix is against a slowdown, so all share one `auto` device."""
        own = self.choose_device(step)
        if step.settings.device != "auto":
            return own
        self._auto = self._auto or own
        if own.problem and not self._auto.problem:
            raise SideError(Failure(side=own.side, kind="mismatch", cause=own.problem, advice=own.advice))
        return self._auto

    def _build(self, step: Step) -> Sides:
        self.enter_context(locked(cache.use_lock("sources"), "Waiting for the cache to be pruned", shared=True))
        needed = {*step.workload.third_party_modules(), *map(name_of, shared_words(step).requirements)}
        contents: dict[Which, SideContents] = {}
        for which, side in zip(SIDES, (step.baseline, step.candidate), strict=True):
            with blaming(which):
                contents[which] = self._read(side, step, needed)
        return prepare(step, contents, self)

    def _read(self, side: Side, step: Step, needed: Collection[str]) -> SideContents:
        words = sides.parse(side.spec)
        readings = (read(words, step, needed) for read in self._readers)
        return next(filter(None, readings), None) or SideContents(words, Indexes.of(step.settings))


def _key(step: Step) -> str:
    return step.model_dump_json(include={"workload", "baseline", "candidate", "settings"}) + repr(step.candidate.only)
