"""A run's folder: the result is saved as it grows, and a later run carries on from it."""

import base64
import contextlib
import datetime
import html
import importlib.metadata
import itertools
import json
import os
import re
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kit.base import owned, places
from kit.base.digests import digest
from kit.base.errors import InputError, RunError
from kit.base.files import encoded, read_text, write_text
from kit.base.locks import locked
from kit.base.privacy import Scrubber
from kit.bench import machine
from kit.model.front import spell
from kit.model.plan import Plan
from kit.model.result import FORMAT, Result
from kit.report import studies
from kit.report.downloads import embedded_result
from kit.report.pages import REPORT, SUMMARY, report_files

RESULT, LOCK = "result.json", ".lock"
MAX_RESULT_BYTES = 1 << 30
PRIVATE_SECONDS = 14 * 86400
# `kit run` sets this to the folder of the cell that a notebook is being run for.
CELL_VARIABLE = "KIT_CELL"
# It also names the notebook, since papermill is given a copy.
NOTEBOOK_VARIABLE = "KIT_NOTEBOOK"
# Set while a login node builds the environments for jobs, whose devices it may lack.
PLAN_ONLY_VARIABLE = "KIT_PLAN_ONLY"
_DOWNLOAD = re.compile(r'download="([^"]+)" href="data:[\w/-]+;base64,([\w+/=]*)"')
_COMMENT = re.compile(r'<pre id="comment">([^<]*)</pre>')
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
    with locked(folder / LOCK, None, remedy=f"Move it, or change {spell('out')}.") as held:
        if not held:
            raise InputError(f"Another run is writing to {folder}. Wait for it, or change {spell('out')}.")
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
    """Return the stored start of this same run. Anything else that is there is protected."""
    if not (folder / RESULT).exists():
        for name in (REPORT, SUMMARY):
            if (folder / name).exists():
                raise InputError(f"{folder} already has a {name}. Change {spell('out')}.")
        protect(folder)
        return None
    stored = read_whole(folder / RESULT)
    if stored.digest != fresh.digest:
        raise InputError(
            f"{folder} holds a different run: its workload, sides or options differ. Change {spell('out')}."
        )
    if same_machine and stored.machine.identity != fresh.machine.identity:
        raise InputError(
            f"{folder} holds a run from another machine, or with other cores or thread settings, "
            f"and samples from the two cannot be mixed. Change {spell('out')}."
        )
    protect(folder)
    return stored


def output_names() -> list[str]:
    """Return the files that a run may write. Which of them it does is known only at its end."""
    return [RESULT, REPORT, SUMMARY, "results.csv", "fix.patch", "operator_alone.py", *studies.file_names()]


def protect(folder: Path) -> None:
    """Refuse now, if a run might end by replacing a file of the user's."""
    _recognise(folder)
    owned.check(folder, output_names())


def _recognise(folder: Path) -> None:
    """Find the kit's files beside a result that has no record of them: an older one, or a copy without hidden files.

    They are those that the result renders to, or that its report carries word for word.
    """
    if RESULT in owned.recorded(folder) or not owned.present(folder, [RESULT]):
        return
    result = read(folder / RESULT)
    found = {name: (folder / name).read_bytes() for name in owned.present(folder, output_names()) if name != RESULT}
    rendered = report_files(result) if found else {}
    known = {name for name, text in rendered.items() if found.get(name) == encoded(text)}
    if (carried := _carried(found.get(REPORT, b""), result)) is not None:
        known |= {name for name, data in found.items() if carried.get(name) == data}
        owned.adopt_keeping_copies(folder, rendered.keys() - known - carried.keys())
    owned.adopt(folder, [*sorted(known), RESULT])


def _carried(report: bytes, result: Result) -> dict[str, bytes] | None:
    """Return the files inside a report, or None if it is not a report of this result."""
    page = report.decode(errors="replace")
    with contextlib.suppress(ValueError, KeyError, TypeError, OSError, EOFError, zlib.error):
        if embedded_result(page)["digest"] == result.digest:
            files = {name: base64.b64decode(data) for name, data in _DOWNLOAD.findall(page)}
            if comment := _COMMENT.search(page):
                files[SUMMARY] = encoded(html.unescape(comment[1]))
            return files
    return None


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
    return run, [(len(each.pairs), each.done) for each in result.comparisons]


def save(result: Result, folder: Path, scrubber: Scrubber | None = None) -> None:
    # Without the private file a run still carries on, from the public one.
    with contextlib.suppress(RunError, OSError):
        write_text(_private_file(folder), json.dumps(result.model_dump(mode="json")))
    owned.write(folder, {RESULT: json.dumps(result.public(scrubber))})


def _forget_old_runs() -> None:
    with contextlib.suppress(OSError):
        for path in places.state_folder().glob("[0-9a-f]" * len(digest()) + ".json"):
            if time.time() - path.stat().st_mtime > PRIVATE_SECONDS:
                path.unlink()


def write_report(result: Result, folder: Path) -> None:
    _recognise(folder)
    owned.write(folder, report_files(result))


def publish(result: Result, folder: Path) -> Result:
    """Save the result, render its report from what was saved, and return that."""
    save(result, folder)
    stored = read(folder / RESULT)
    write_report(stored, folder)
    _forget_old_runs()
    return stored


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
