"""The sections that studies add to a report: a notebook's own, which are stored, and those of shipped studies.

A shipped study is a `study.py` in a folder of the kit. It has `SECTIONS`, a list of functions, and may have a
function `files` with their names in `FILES`. It is asked about every result, so that one from an earlier release
gets its sections too.
"""

import functools
import importlib
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType

from kit.model.result import Result
from kit.model.section import Section

# The function's name is that of its sections.
Author = Callable[[Result], Section | Iterable[Section] | None]


@functools.cache
def _shipped() -> list[ModuleType]:
    paths = sorted(Path(__file__).parent.parent.glob("*/study.py"))
    return [importlib.import_module(f"kit.{path.parent.name}.study") for path in paths]


def authors() -> list[Author]:
    return [author for study in _shipped() for author in study.SECTIONS]


def _written(author: Author, result: Result) -> list[Section]:
    written = author(result) or []
    return [Section.model_validate(each) for each in ([written] if isinstance(written, Section) else written)]


def add_sections(result: Result, own: Iterable[Author]) -> None:
    for author in own:
        try:
            result.sections[author.__name__] = _written(author, result)
        except Exception as error:
            # The measurements outlive a mistake in a section.
            result.notes.append(f"The section {author.__name__} could not be made. {type(error).__name__}: {error}")


def sections(result: Result) -> dict[str, list[Section]]:
    return {author.__name__: _written(author, result) for author in authors()} | result.sections


def file_names() -> list[str]:
    return [name for study in _shipped() for name in getattr(study, "FILES", ())]


def files(result: Result) -> dict[str, str]:
    found = (study.files(result) for study in _shipped() if hasattr(study, "files"))
    return {name: text for each in found for name, text in each.items()}
