"""Write a run's report beside its result, and replace nothing of the user's."""

from collections.abc import Sequence
from pathlib import Path

from kit.base import owned
from kit.base.errors import InputError
from kit.base.files import encoded
from kit.model.frontend import format_option
from kit.model.result import Result
from kit.pipeline import store
from kit.pipeline.store import RESULT
from kit.report.comment import COMMENT_FILE
from kit.report.downloads import files_in
from kit.report.pages import REPORT, file_names, report_files
from kit.report.view import SectionWriter, View


def publish(result: Result, folder: Path, writers: Sequence[SectionWriter]) -> Result:
    """Save the result, render its report from what was saved, and return that."""
    store.save(result, folder)
    stored = store.read(folder / RESULT)
    write_report(stored, folder, writers)
    owned.write(folder, {name: text for writer in writers for name, text in writer.unpublished_files(result).items()})
    store.forget_old_runs()
    return stored


def write_report(result: Result, folder: Path, writers: Sequence[SectionWriter]) -> None:
    _recognise(folder, writers)
    owned.write(folder, report_files(View(result, writers)))


def protect(folder: Path, writers: Sequence[SectionWriter]) -> None:
    """Refuse now, if a run might end by replacing a file of the user's."""
    for name in () if (folder / RESULT).exists() else (REPORT, COMMENT_FILE):
        if (folder / name).exists():
            raise InputError(f"{folder} already has a {name}. Change {format_option('out')}.")
    _recognise(folder, writers)
    owned.check(folder, [RESULT, *file_names(writers)])


def _recognise(folder: Path, writers: Sequence[SectionWriter]) -> None:
    """Find the kit's files beside a result that has no record of them: an older one, or a copy without hidden files.

    They are those that the result renders to, or that its report carries word for word.
    """
    if RESULT in owned.recorded(folder) or not owned.present(folder, [RESULT]):
        return
    result = store.read(folder / RESULT)
    present = {name: (folder / name).read_bytes() for name in owned.present(folder, file_names(writers))}
    rendered = report_files(View(result, writers)) if present else {}
    known = {name for name, text in rendered.items() if present.get(name) == encoded(text)}
    if (carried := files_in(present.get(REPORT, b""), result)) is not None:
        known |= {name for name, data in present.items() if carried.get(name) == data}
        owned.adopt_keeping_copies(folder, rendered.keys() - known - carried.keys())
    owned.adopt(folder, [*sorted(known), RESULT])
