"""A run's folder: the result is saved as it grows, and a later run carries on from it."""

import contextlib
import datetime
import importlib.metadata
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kit.base import owned, places
from kit.base.digests import digest
from kit.base.errors import InputError, RunError
from kit.base.files import read_text, write_text
from kit.base.locks import locked
from kit.base.privacy import Scrubber
from kit.engine import machine
from kit.model.frontend import format_option
from kit.model.plan import Plan
from kit.model.result import FORMAT, Result

RESULT, LOCK = "result.json", ".lock"
MAX_RESULT_BYTES = 1 << 30
PRIVATE_SECONDS = 14 * 86400
# `kit run` sets this to the folder of the cell that a notebook is being run for.
CELL_VARIABLE = "KIT_CELL"
# It also names the notebook, since papermill is given a copy.
NOTEBOOK_VARIABLE = "KIT_NOTEBOOK"
# Set while a login node builds the environments for jobs, whose devices it may lack.
PLAN_ONLY_VARIABLE = "KIT_PLAN_ONLY"
_runs_in_cell = itertools.count(1)
Out = str | os.PathLike[str] | None


def new_folder(name: str) -> Path:
    if cell := os.environ.get(CELL_VARIABLE):
        # Numbered in order, so that the notebook finds its own runs again when it is resumed.
        number = next(_runs_in_cell)
        return Path(cell) if number == 1 else Path(cell, f"run-{number}")
    stem = re.sub(r"[^\w.-]+", "-", name).strip("-.") or "run"
    # JupyterLab starts a kernel in its notebook's folder.
    parent = "../outputs" if Path.cwd().name == "notebooks" else "outputs"
    base = f"{parent}/{stem}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    for path in (Path(base + (f"-{n}" if n > 1 else "")) for n in itertools.count(1)):
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            return path
    raise AssertionError


@contextlib.contextmanager
def claim(out: Out, name: str) -> Iterator[Path]:
    """Yield the folder, held against other runs. One that was made here and stays empty is removed."""
    try:
        existed = bool(out) and os.path.exists(os.path.expanduser(out or ""))
        folder = Path(out).expanduser() if out else new_folder(name)
        folder.mkdir(parents=True, exist_ok=True)
        had_lock = os.path.lexists(folder / LOCK)
        if not had_lock:
            (folder / LOCK).touch()
    except OSError as error:
        raise InputError(f"Cannot use {out or 'outputs'} as the output folder: {error.strerror}.") from None
    with locked(folder / LOCK, None, remedy=f"Move it, or change {format_option('out')}.") as held:
        if not held:
            raise InputError(f"Another run is writing to {folder}. Wait for it, or change {format_option('out')}.")
        try:
            yield folder
        finally:
            if not had_lock:
                (folder / LOCK).unlink(missing_ok=True)
            if not existed and not any(folder.iterdir()):
                folder.rmdir()


def new_result(plan: Plan, identity: str) -> Result:
    return Result(
        plan=plan,
        machine=machine.describe(),
        digest=identity,
        started=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        kit_version=importlib.metadata.version("perf-repro-kit"),
    )


def earlier(folder: Path, fresh: Result, same_machine: bool = True) -> Result | None:
    """Return the stored start of this same run, if there is one. A folder that holds another run is refused."""
    if not (folder / RESULT).exists():
        return None
    stored = read_whole(folder / RESULT)
    if stored.digest != fresh.digest:
        raise InputError(
            f"{folder} holds a different run: its workload, sides or options differ, "
            f"or another release of the kit made it. "
            f"Change {format_option('out')}."
        )
    if same_machine and stored.machine.identity != fresh.machine.identity:
        raise InputError(
            f"{folder} holds a run from another machine, or with other cores or thread settings, "
            f"and samples from the two cannot be mixed. Change {format_option('out')}."
        )
    return stored


def parse(data: Any, origin: Path) -> Result:
    number = data.get("format") if isinstance(data, dict) else None
    if not isinstance(number, int):
        raise InputError(f"{origin} is not a result of the kit.")
    if number > FORMAT:
        raise InputError(f"{origin} has format {number}, and this kit reads up to {FORMAT}. Upgrade the kit.")
    try:
        result = Result.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{origin} is damaged at {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None
    if damage := result.damage():
        raise InputError(f"{origin} is damaged: {damage}.")
    return result


def read(path: Path) -> Result:
    text = read_text(path, MAX_RESULT_BYTES)
    try:
        data = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is damaged: it is nested too deeply.") from None
    result = parse(data, path)
    result._folder = path.parent
    return result


def _private_file(folder: Path) -> Path:
    """It is outside the run's folder and the cache, both of which get attached to tickets and kept by CI."""
    return places.state_folder() / f"{digest(str(folder.resolve()))}.json"


def read_whole(path: Path) -> Result:
    """Return the result as it was before it was scrubbed, if this user made it here. A run carries on from that."""
    public = read(path)
    with contextlib.suppress(InputError, OSError):
        whole = read(_private_file(path.parent))
        if _extent(whole) == _extent(public):
            whole._folder = public._folder
            return whole
    return public


def _extent(result: Result) -> object:
    """Say which run this is, and how far it has come."""
    run = result.digest, result.started, result.machine.identity
    return run, [(len(comparison.pairs), comparison.done) for comparison in result.comparisons]


def save(result: Result, folder: Path, scrubber: Scrubber | None = None) -> None:
    # Without the private file a run still carries on, from the public one.
    with contextlib.suppress(RunError, OSError):
        write_text(_private_file(folder), json.dumps(result.model_dump(mode="json")))
    owned.write(folder, {RESULT: json.dumps(result.public(scrubber))})


def forget_old_runs() -> None:
    with contextlib.suppress(OSError):
        for path in places.state_folder().glob("[0-9a-f]" * len(digest()) + ".json"):
            if time.time() - path.stat().st_mtime > PRIVATE_SECONDS:
                path.unlink()


class Saver:
    """Saves after every pair, unless the result is so large that saving would take over a twentieth of the time."""

    def __init__(self, result: Result, folder: Path) -> None:
        self.result = result
        self.folder = folder
        self.scrubber = Scrubber()
        self.due = 0.0

    def __call__(self) -> None:
        began = time.monotonic()
        if began >= self.due:
            save(self.result, self.folder, self.scrubber)
            self.due = began + 20 * (time.monotonic() - began)

    def now(self) -> None:
        self.due = 0
        self()
