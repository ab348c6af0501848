"""What each command does. Each returns its exit status."""

import datetime
import json
import os
import shlex
import sys
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kit import api
from kit.api import Result
from kit.base import owned, places, progress
from kit.base.errors import InputError
from kit.base.figures import columns, count, printable
from kit.base.files import read_text, write_text
from kit.base.privacy import Scrubber
from kit.model.frontend import format_option
from kit.model.options import OPTIONS
from kit.pipeline import publishing, store
from kit.report.downloads import embedded_result
from kit.report.pages import REPORT
from kit.report.watchers import watched

DOCTOR = "doctor.txt"


def _show(result: Result) -> None:
    print(f"{result}\n\n{printable(api.view_of(result).privacy())}\nReport: {Path(result.folder or '', REPORT)}")


def _finish(result: Result, fail_on: Sequence[str]) -> int:
    status, remark = api.announce(result, fail_on)
    _show(result)
    if remark:
        print(remark)
    return status


def compare(file: str, baseline: str, candidates: list[str], fail_on: Sequence[str], **options: Any) -> int:
    return _finish(api.compare(file, baseline, *candidates, **_with_params(**options)), fail_on)


def bisect(file: str, good: str, bad: str, fail_on: Sequence[str], **options: Any) -> int:
    return _finish(api.bisect(file, good, bad, **_with_params(**options)), fail_on)


def verify(file: str, good: str, bad: str, fixes: list[str], fail_on: Sequence[str], **options: Any) -> int:
    return _finish(api.verify(file, good, bad, *fixes, **_with_params(**options)), fail_on)


def repro(ticket: str, sides: list[str], dry_run: bool, as_json: bool, fail_on: Sequence[str], **options: Any) -> int:
    from kit.cli import repro as tickets
    from kit.features.tickets import handover

    _refuse_report(ticket, "a ticket")
    if as_json and not dry_run:
        raise InputError("--json goes with --dry-run. A run writes result.json.")
    if len(sides) not in (0, 2):
        raise InputError("Give both a good and a bad side after the ticket, or neither.")
    if not dry_run:
        result = tickets.repro(ticket, *sides, **options)
        status = _finish(result, fail_on)
        print(f"To run it again, here or elsewhere: kit run {Path(result.folder or '', handover.PARAMS)}")
        return status
    given = {name: options.get(name) for name in OPTIONS}
    reading = tickets.read(ticket, sides, options["package"], options["script"], given)
    print(json.dumps(reading.data(), indent=1) if as_json else reading)
    if reading.problems:
        raise InputError("\n".join(reading.problems))
    return 0


def rerun(report: str, fail_on: Sequence[str], **options: Any) -> int:
    from kit.cli.rerun import rerun

    return _finish(rerun(report, **options), fail_on)


def _refuse_report(file: str, expected: str) -> None:
    """A report is known by what it holds, since a download may have any name. A pipe can be read only once."""
    try:
        is_report = os.path.isfile(file) and embedded_result(read_text(Path(file), store.MAX_RESULT_BYTES))
    except InputError:
        return
    except (ValueError, OSError, EOFError, RecursionError, zlib.error):
        # It has a result, which is damaged.
        is_report = True
    if is_report:
        raise InputError(f"{file} is a report of the kit, not {expected}. To repeat it: kit rerun {shlex.quote(file)}")


def _with_params(params: list[list[str]] | None, sweep: list[list[str]] | None, **options: Any) -> dict[str, Any]:
    for flag, given in (("-p", params or []), ("--sweep", sweep or [])):
        for name, times in Counter(name for name, *_ in given).items():
            if times > 1:
                raise InputError(f"{flag} {name} is given {times} times. Give it once.")
    swept = {name: values for name, *values in sweep or []}
    for name in (name for name, values in swept.items() if not values):
        raise InputError(f"--sweep {name} has no values. Write them after the name, as in --sweep size 10 100 1000.")
    return options | {"params": {name: value for name, value in params or []}, "sweep": swept or None}


def run(params: str, dry_run: bool, executor: str, out: str | None, fail_on: Sequence[str]) -> int:
    from kit.notebook.matrix.matrix import run_matrix
    from kit.notebook.matrix.params_file import read_params

    _refuse_report(params, "a params file")
    checked = read_params(params)
    if dry_run:
        print(f"{checked.notebook.name}, {count(len(checked.cells), 'cell')}:")
        for number, cell in enumerate(checked.cells, 1):
            print(f"{number:4}  {json.dumps(cell, ensure_ascii=False)}")
        return 0
    with watched():
        result = run_matrix(checked, params, out, executor)
    return _finish(result, fail_on)


def triage(signal: list[str], only_list: bool, as_json: bool, fail_on: Sequence[str], **options: Any) -> int:
    from kit.features.signals.labelling import about_signal
    from kit.features.signals.reading import read_signal
    from kit.torchbench import triaging

    if as_json and not only_list:
        raise InputError("--json goes with --list. A measured triage writes result.json.")
    if not only_list:
        return _finish(triaging.triage(*signal, **options), fail_on)
    parsed = read_signal([Path(path) for path in signal])
    wanted = triaging.Filter.of(options["only"], options["skip"], options["min_delta"])
    claims = [claim for claim in parsed.claims if wanted.keeps(claim)]
    releases = options["baseline"] or "host", options["version"] or "host"
    settings = {name: options[name] for name in OPTIONS if options.get(name) is not None}
    models = triaging.examined(claims, options["torchbench"], *releases, options["python"], **settings)
    lacking = [triaging.why_not_built(claim, models) for claim in claims]
    if as_json:
        print(json.dumps([vars(c) | {"built": not why} for c, why in zip(claims, lacking, strict=True)], indent=1))
    else:
        rows = [
            [c.test, "?" if c.delta is None else f"{c.delta:+.1%}", c.note or (why if models else "")]
            for c, why in zip(claims, lacking, strict=True)
        ]
        print(printable("\n".join(columns(rows))))
        builders = "the kit or the checkout builds" if models else "the kit builds"
        print(f"{len(claims)} claims, of which {lacking.count('')} name a model that {builders}.")
    for note in about_signal(parsed):
        print(printable(f"Note: {note}"), file=sys.stderr)
    return 0


def report(source: str, out: str | None) -> int:
    result = api.load_checked(source)
    if result.folder is not None and out is None:
        # A run may still be going, so its result is left as it is.
        publishing.write_report(result, result.folder, api.FEATURES.sections)
        _show(result)
        return 0
    with store.claim(out, Path(source).stem) as folder:
        stored = store.earlier(folder, result, same_machine=False)
        if stored and stored.started != result.started:
            raise InputError(f"{folder} holds another run of the same plan. Change {format_option('out')}.")
        publishing.protect(folder, api.FEATURES.sections)
        result = Result.of(publishing.publish(stored or result, folder, api.FEATURES.sections))
    _show(result)
    return 0


def new(**options: Any) -> int:
    from kit.notebook.scaffold import scaffold

    files, remark = scaffold(**options)
    for path, text in files.items():
        write_text(path, text)
    notebook, params = files
    print(f"Wrote {notebook} and {params}. {remark}\nNext: kit run {params}")
    return 0


def doctor(checks: list[str], out: str | None) -> int:
    from kit.cli.doctor import checklist

    checklist.check_names(checks)
    lines: list[str] = []
    with store.claim(out, "doctor") as folder, progress.observed_by(progress.Observer()):
        owned.check(folder, [DOCTOR])

        def say(line: str) -> None:
            lines.append(printable(Scrubber().text(line)))
            print(lines[-1], flush=True)
            owned.write(folder, {DOCTOR: "\n".join(lines) + "\n"})

        passed = checklist.examine(checks, say)
    print(f"For a ticket: {folder / DOCTOR}")
    return int(not passed)


def envs(action: str, unused_days: float) -> int:
    from kit.envs import cache

    entries = cache.prune(unused_days) if action == "prune" else cache.entries()
    rows = [
        [
            entry.key,
            f"{cache.size(entry) / 2**20:,.0f} MiB",
            "in use" if entry.in_use else f"{datetime.datetime.fromtimestamp(entry.last_used):%Y-%m-%d}",
            entry.description,
        ]
        for entry in entries
    ]
    if rows:
        print(printable("\n".join(columns([["Key", "Size", "Last used", "Built for"], *rows]))))
    total = f"{count(len(entries), 'environment')}, {cache.size(*entries) / 2**20:,.0f} MiB"
    if action == "list":
        print(f"{total}, in {places.cache_root()}")
    else:
        print(f"Removed {total}. uv keeps its own copy of each download until `uv cache clean`.")
    return 0
