"""Follow what a script prints, by whichever route it reaches `sys.stdout` or `sys.stderr`."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import os
import re
import sys
import time
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, Callable

from . import texts
from .messages import Outline
from .timekeeping import Timekeeper

SHOWN = "__kit_shown__"
# Bytes past this are kept only as digests, since they would count as the script's memory.
MAX_KEPT = 4 << 20
PIECE = 1 << 16
# Less time than this after a print is only the script winding up.
WINDING_UP = 0.05
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# How numpy, torch and pandas show that they left values out.
_ELIDED = re.compile(r"\s\.\.\.[\s,]")


class Transcript:
    """All of a text: its start as it is, and the rest as one digest with its decimals and one without."""

    def __init__(self) -> None:
        self.folders = texts.side_folders()
        self.start, self.pending = bytearray(), bytearray()
        self.digests = sha256(), sha256()
        self.is_cut = False

    def add(self, data: bytes) -> None:
        self.pending += data
        if len(self.pending) > PIECE and b"\n" in data:
            self._take(self.pending.rindex(b"\n") + 1)

    def _take(self, count: int) -> None:
        text = texts.neutral(self.pending[:count].decode(errors="surrogateescape"), self.folders)
        del self.pending[:count]
        data = text.encode(errors="surrogateescape")
        if len(self.start) < MAX_KEPT:
            # The cut depends on the text alone, not on how it was split into writes.
            cut = data.find(b"\n", MAX_KEPT - len(self.start) - 1) + 1 or len(data)
            self.start += data[:cut]
            data = data[cut:]
        self.is_cut |= bool(data)
        self.digests[0].update(data)
        self.digests[1].update("".join(texts.DECIMAL.sub("#", data.decode(errors="replace")).split()).encode())

    def saved(self) -> dict[str, str]:
        self._take(len(self.pending))
        rest, words = (digest.hexdigest() if self.is_cut else "" for digest in self.digests)
        return {"text": self.start.decode(errors="surrogateescape"), "rest": rest, "words": words}


class Prints:
    def __init__(self, path: str, outline: Outline, keeper: Timekeeper) -> None:
        self.keeper = keeper
        self.path = path
        # For each file of the workload, the lines to leave aside and the lines that show a result.
        self.lines = {name: (set(aside), set(results)) for name, aside, results in outline.neighbour_prints}
        self.lines[path] = set(outline.unrelated_prints), set(outline.result_lines)
        self.files: dict[str, str | None] = {}
        self.own, self.of_libraries = Transcript(), Transcript()
        self.began = self.ended = 0.0
        self.last_result: float | None = None
        self.is_elided = False

    @property
    def show_results(self) -> bool:
        """A line that was printed before most of the work was done says nothing of that work."""
        if self.last_result is None or self.is_elided:
            return False
        return self.ended - self.last_result <= max(self.last_result - self.began, WINDING_UP)

    def __reduce__(self) -> tuple[Any, ...]:
        # A script's function may be pickled whole for another process, where nothing is followed.
        return functools.partial, (copy.copy,)

    def __call__(self, value: Any) -> Any:
        """Keep a result that is printed beside a timing, in place of its line."""
        began = time.perf_counter()
        with contextlib.suppress(Exception):
            self._keep(f"{value!s}\n", is_result=True)
        self.keeper.aside += time.perf_counter() - began
        return value

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        streams = [(sys.stdout, True), (sys.stderr, False)]
        with contextlib.suppress(AttributeError):
            # Text then reaches the buffer within its own write, and is not taken for the script's bytes.
            sys.stdout.reconfigure(write_through=True)  # type: ignore[union-attr]
            streams.append((sys.stdout.buffer, True))  # type: ignore[arg-type]
        with contextlib.ExitStack() as undo:
            for stream, is_stdout in streams:
                plain = stream.write
                with contextlib.suppress(AttributeError):
                    stream.write = self._following(plain, is_stdout)  # type: ignore[method-assign]
                    undo.callback(setattr, stream, "write", plain)
            self.began = self.keeper.now()
            try:
                yield
            finally:
                self.ended = self.keeper.now()

    def _following(self, write: Callable[[Any], int], is_stdout: bool) -> Callable[[Any], int]:
        def followed(text: Any) -> int:
            caller = sys._getframe().f_back
            if caller is None or caller.f_code is followed.__code__:
                return write(text)
            began = time.perf_counter()
            written = write(text)
            if self._note(text, caller, is_stdout):
                self.keeper.aside += time.perf_counter() - began
            return written

        return followed

    def _note(self, text: Any, frame: Any, is_stdout: bool) -> bool:
        """Keep a write under whoever made it. Return whether that was the workload's own code, directly."""
        if frame.f_code.co_filename == self.path:
            aside, results = self.lines[self.path]
            if (line := frame.f_lineno) not in aside:
                self._keep(text, line in results)
            return True
        is_direct, by_library, counts = True, False, is_stdout
        while frame is not None and not (file := self._file(frame.f_code.co_filename)):
            by_library |= file is None
            if frame.f_code.co_name == "emit" and frame.f_globals.get("__name__") == "logging":
                # Its format may add the time.
                text, counts = frame.f_locals["record"].getMessage() + "\n", True
            is_direct, frame = False, frame.f_back
        aside, results = self.lines[file] if frame and file else (set(), set())
        if frame is None or by_library:
            if is_stdout and not (frame and frame.f_lineno in aside):
                self.of_libraries.add(_encoded(text))
        elif (counts or is_direct) and frame.f_lineno not in aside:
            self._keep(text, frame.f_lineno in results)
        return is_direct

    def _file(self, path: str) -> str | None:
        """Return a file's name in the workload, "" for the standard library, or None for any other library."""
        if path not in self.files:
            is_installed = "-packages" + os.sep in path and path != self.path
            names = [name for name in self.lines if path == name or path.endswith(os.sep + name)]
            is_standard = path.startswith((_STANDARD_LIBRARY, "<frozen "))
            self.files[path] = None if is_installed else "" if is_standard else max(names, key=len, default=None)
        return self.files[path]

    def _keep(self, text: Any, is_result: bool) -> None:
        self.own.add(_encoded(text))
        if is_result and text not in (" ", "\n"):
            self.last_result = self.keeper.now()
            self.is_elided |= isinstance(text, str) and "..." in text and bool(_ELIDED.search(text))


def _encoded(text: Any) -> bytes:
    return text.encode(errors="backslashreplace") if isinstance(text, str) else bytes(text)


def mark_shown(tree: ast.Module, outline: Outline) -> None:
    """Pass each result that is printed beside a timing through `Prints`."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Expr)] if outline.shown else []
    chosen = {
        id(part) for line, text in outline.shown for call in calls if call.lineno == line for part in _parts(call, text)
    }

    def through(value: ast.expr, place: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(ast.Name(SHOWN, ast.Load()), [value], []), place)

    class Marker(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            if isinstance(node, ast.FormattedValue) and id(node.value) in chosen:
                return ast.copy_location(ast.FormattedValue(through(ast.JoinedStr([node]), node), -1, None), node)
            if id(node) in chosen:
                return through(node, node)
            return self.generic_visit(node)

    if chosen:
        Marker().visit(tree)


def _parts(statement: ast.Expr, text: str) -> list[ast.expr]:
    """Positions inside an f-string vary with the Python that parsed it, so a part is known by its text."""
    return [part for part in printed_parts(statement.value) if ast.unparse(part) == text]


def printed_parts(node: ast.expr, is_call: bool = True) -> Iterator[ast.expr]:
    """Yield the values that a call puts into its line, through f-strings, `%`, `+` and `format`."""
    inner: list[ast.expr]
    if isinstance(node, ast.Call) and (is_call or getattr(node.func, "attr", "") == "format"):
        inner = [*node.args, *(keyword.value for keyword in node.keywords if not is_call)]
    elif isinstance(node, ast.JoinedStr):
        inner = [part.value for part in node.values if isinstance(part, ast.FormattedValue)]
    elif isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Mod, ast.Add)) and _has_text(node):
        inner = [node.left, node.right]
    elif isinstance(node, (ast.Tuple, ast.List, ast.Dict)):
        inner = node.values if isinstance(node, ast.Dict) else node.elts
    else:
        yield from [] if isinstance(node, ast.Starred) else [node]
        return
    for each in inner:
        yield from printed_parts(each, is_call=False)


def _has_text(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _has_text(node.left) or _has_text(node.right)
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
