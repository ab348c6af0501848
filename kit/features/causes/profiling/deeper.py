"""Looks that cost another run of each side, and so are taken only where the first profiles call for them."""

import contextlib
from collections.abc import Iterator

from kit.engine.pairs.runner import PairRunner
from kit.envs.prepared import SideError
from kit.features.causes.profiling import py_spy
from kit.features.causes.profiling.profiles import Profile, paths_of, run_tools
from kit.model.comparison import SIDES, Which
from kit.model.workload import Region
from kit.worker.stacks import Stack

# The share of the time that is spent waiting for other processes, or in torch's operators, that is worth a look.
MIN_SHARE = 0.3


def _waiting(side: Profile) -> float:
    return sum(weight for path, weight in side.paths if py_spy.is_waiting(path[-1][0].file))


def into_children(runner: PairRunner, old: Profile, new: Profile) -> None:
    """Charge the time that a side spends waiting to what its child processes were doing meanwhile."""
    if _waiting(new) - _waiting(old) < MIN_SHARE * (new.total - old.total) or not _waiting(new):
        return
    for which, side in zip(SIDES, (old, new), strict=True):
        seen = _sighting(runner, which, side, native=False).children
        if not seen.total():
            continue
        children = paths_of(side.sources, seen.most_common(200), 1 / seen.total())
        waits = [entry for entry in side.paths if py_spy.is_waiting(entry[0][-1][0].file)]
        waited, longest = sum(weight for _, weight in waits), max(waits, key=lambda entry: entry[1], default=((), 0))[0]
        side.paths = [entry for entry in side.paths if entry not in waits]
        side.paths += [((*longest, *path), waited * share) for path, share in children if share * waited]
        side.notes.append("Time spent waiting for child processes is charged to what py-spy saw them do.")


def into_native_code(runner: PairRunner, old: Profile, new: Profile) -> None:
    region = runner.samples.region
    if runner.pool.step.workload.command or (region and region.is_of_steps):
        # From outside, a sample does not tell which phase it is of.
        return
    for which, side in zip(SIDES, (old, new), strict=True):
        script = runner.pool.launchers[which].program.path
        seen = _sighting(runner, which, side, native=True).own
        timed = {key: n for key, n in seen.items() if _is_timed(key[0], script, region)}
        for (_, compiled), samples in timed.items():
            if compiled:
                name, library = compiled
                # A library without symbols gives only addresses, which differ from run to run.
                key = "(no symbol)" if name.startswith("0x") else name[:200], library.rpartition("-packages/")[2]
                side.native[key] = side.native.get(key, 0) + side.total * samples / sum(timed.values())


def into_operators(runner: PairRunner, old: Profile, new: Profile) -> None:
    gained = sum(sign * seconds for side, sign in ((new, 1), (old, -1)) for _, seconds in side.operators.values())
    if gained < MIN_SHARE * (new.total - old.total) or not new.operators:
        return
    # Some code cannot run while its operators are intercepted.
    with contextlib.suppress(SideError):
        for which, side in zip(SIDES, (old, new), strict=True):
            calls = run_tools(runner, which, ["operators"], side.notes, blocking=runner.devices.get(which) == "cuda")
            side.operator_calls = {(name, given): (n, s) for name, given, n, s in calls["operators"].operator_calls}


def _is_timed(stack: Stack, script: str, region: Region | None) -> bool:
    lines = [frame[3] for frame in stack if frame[0] == script]
    if region is None:
        return any(frame[1] == "time_block" for frame in stack)
    return any(region.lines[0] <= line <= region.lines[1] for line in lines)


def _sighting(runner: PairRunner, which: Which, side: Profile, native: bool) -> py_spy.Sighting:
    sightings: list[py_spy.Sighting] = []

    @contextlib.contextmanager
    def watching(pid: int) -> Iterator[None]:
        with py_spy.spying(pid, runner.pool.owner.new_path("spy"), native) as sighting:
            sightings.append(sighting)
            yield

    try:
        run_tools(runner, which, ["plain"], side.notes, around=watching)
    except SideError as error:
        sightings = [py_spy.Sighting(problem=f"the run for py-spy failed ({error})")]
    if sightings[0].problem:
        side.notes.append(
            f"{'Compiled code' if native else 'Child processes'} could not be profiled: {sightings[0].problem}."
        )
    return sightings[0]
