"""Split an undone change into its smallest pieces, and put some of them together again."""

import ast
import builtins
import difflib
import functools
import io
import symtable
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from kit.base.digests import digest
from kit.features.causes.profiling.sources import bare
from kit.features.causes.reverts.edits import Editor
from kit.features.causes.reverts.modules import is_python


class Hunk(NamedTuple):
    """Lines `start` up to `stop` of a file of the bad side, counted from 0, and what takes their place."""

    file: str
    start: int
    stop: int
    text: tuple[str, ...]


def hunks_of(editor: Editor, files: dict[str, str]) -> list[Hunk]:
    """Split the change into pieces, without those that touch only comments, docstrings or annotations."""
    hunks = []
    for file, text in files.items():
        new = editor.current(file)
        lines = io.StringIO(text, newline="").readlines()
        changes = difflib.SequenceMatcher(None, new.lines, lines, autojunk=False).get_opcodes()
        own = [Hunk(file, a, b, tuple(lines[c:d])) for tag, a, b, c, d in changes if tag != "equal"]
        own = [piece for hunk in own for piece in _line_by_line(hunk)]
        for hunk in own[:40]:
            rest = [other for other in own if other != hunk]
            if rest and _code(file, with_hunks(editor, rest)[file]) == _code(file, text):
                own = rest
        hunks += own
    return hunks


def _line_by_line(hunk: Hunk) -> list[Hunk]:
    """A few neighbouring lines that were each rewritten may have nothing to do with each other."""
    if not 1 < len(hunk.text) == hunk.stop - hunk.start <= 3:
        return [hunk]
    return [Hunk(hunk.file, at, at + 1, (line,)) for at, line in enumerate(hunk.text, hunk.start)]


@functools.lru_cache(64)
def _code(file: str, text: str) -> str | None:
    if not is_python(file):
        return digest(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            symtable.symtable(text, "module", "exec")
            return digest(ast.dump(bare(ast.parse(text), is_own=True)))
    except SyntaxError:
        return None


def with_hunks(editor: Editor, chosen: Sequence[Hunk]) -> dict[str, str]:
    files: dict[str, list[str]] = {}
    for hunk in sorted(chosen, reverse=True):
        new = editor.current(hunk.file)
        files.setdefault(hunk.file, list(new.lines))[hunk.start : hunk.stop] = hunk.text
    return {file: "".join(lines) for file, lines in files.items()}


def may_run(editor: Editor, files: dict[str, str]) -> bool:
    """Some of a function's hunks without the others often use a name that nothing sets. That needs no experiment."""
    originals = {file: new.text for file in files if (new := editor.new(file))}
    code = {file: text for file, text in files.items() if is_python(file) and file in originals}
    return all(_code(file, text) and _unset(text) <= _unset(originals[file]) for file, text in code.items())


@functools.lru_cache(16)
def _unset(text: str) -> set[str]:
    with warnings.catch_warnings(action="ignore"):
        tables = [top := symtable.symtable(text, "module", "exec")]
    for table in tables:
        tables += table.get_children()
    used = {
        symbol.get_name()
        for table in tables
        for symbol in table.get_symbols()
        if symbol.is_global() and symbol.is_referenced()
    }
    return used - {symbol.get_name() for symbol in top.get_symbols() if symbol.is_local()} - set(dir(builtins))


def meaning(files: dict[str, str]) -> str | None:
    """Return a key that is the same for files that differ only in their comments, or None if one is not Python."""
    codes = {file: _code(file, text) for file, text in files.items()}
    return digest(codes) if all(codes.values()) else None
