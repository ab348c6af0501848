"""Capture a workload's source, with that of its neighbours."""

import ast
import builtins
import inspect
import json
import os
import re
import symtable
import textwrap
import tokenize
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from kit.base import places
from kit.base.digests import slow_digest
from kit.base.errors import InputError
from kit.base.files import read_text
from kit.inputs import pasted
from kit.inputs.attachments import as_typed
from kit.inputs.declarations import MAX_NOTEBOOK_BYTES
from kit.inputs.forms import form_of, is_written_for_us
from kit.inputs.harnesses import ADVICE, does_nothing, harness_of
from kit.inputs.imports import candidate_modules
from kit.inputs.outlines import why_not_repeatable
from kit.inputs.replacing import replaced
from kit.model.front import spell
from kit.model.settings import Settings
from kit.model.workload import Form, Workload
from kit.worker.marking import find_lines

MAX_SOURCE = 4 << 20
MAX_NEIGHBOURS = 200
AUTO, WHOLE = "auto", "all"

WorkloadSource = str | os.PathLike[str] | Callable[..., Any] | pasted.Script


def read(source: WorkloadSource, settings: Settings | None = None, arguments: Sequence[str] = ()) -> Workload:
    settings = settings or Settings()
    if settings.metric == "growth" and settings.once:
        raise InputError(f"Growth shows only over many calls. Leave out {spell('once', True)}, or change the metric.")
    if callable(source):
        if settings.lines:
            raise InputError(f"{spell('lines')} applies to a script, and this workload is a function.")
        workload = _from_function(source)
        return workload.model_copy(update={"source": replaced(workload.source, settings.replace)})
    if isinstance(source, pasted.Script):
        workload = from_script(source, "workload.py", settings)
        return with_imports(workload, Path.cwd(), workload.source)
    path = Path(source)
    workload = from_script(script_in(path), f"{path.stem}.py" if _is_notebook(path) else path.name, settings)
    workload = workload.model_copy(update={"arguments": tuple(arguments), "path": str(path)})
    return with_imports(workload, path.resolve().parent, workload.source)


def _is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def script_in(path: Path) -> pasted.Script:
    if _is_notebook(path):
        return pasted.from_notebook(read_text(path, MAX_NOTEBOOK_BYTES), str(path))
    return pasted.as_python(read_source(path), str(path))


def from_script(script: pasted.Script, name: str, settings: Settings) -> Workload:
    source = replaced(script.source, settings.replace)
    form, lines = _form(source, name, settings)
    return Workload(
        form=form, lines=lines, name=name, source=source, requirements=script.requirements, notes=script.notes
    )


def _form(source: str, name: str, settings: Settings) -> tuple[Form, tuple[int, int] | None]:
    tree = ast.parse(source)
    if not tree.body:
        raise InputError(f"{name} has no Python statements to time.")
    # A script's regions have times, but only its whole process has a peak of memory or a cold start.
    has_regions = settings.figures[0] == "time"
    if settings.lines not in (None, AUTO, WHOLE):
        lines = _line_range(settings.lines, tree, name)
        in_place = why_not_repeatable(tree, *lines)
        if "await" in in_place and not has_regions:
            raise InputError(f"Lines {settings.lines} can be judged only by their time, because {in_place}.")
        return "regions" if in_place and has_regions else "lines", lines
    # Timing magics say what to time, as --lines does.
    is_marked = bool(pasted.timed_lines(source))
    if not (is_marked or is_written_for_us(tree)) and (harness := harness_of(tree)):
        raise InputError(f"{name} {ADVICE[harness]}")
    form = "script" if is_marked else form_of(tree)
    if form == "script" and not is_marked and does_nothing(tree):
        raise InputError(
            f"{name} defines functions and never calls them, so there is nothing to time. Name the function to time "
            f"work, with no arguments, or give the lines to time with {spell('lines')}."
        )
    if form == "script" and settings.metric == "growth":
        raise InputError(
            f"Growth is the memory that each call keeps, and {name} runs only once. Give the lines to repeat with "
            f"{spell('lines')}, or define work()."
        )
    return "regions" if form == "script" and has_regions and settings.lines != WHOLE else form, None


def read_source(path: Path) -> str:
    try:
        return read_text(path, MAX_SOURCE)
    except InputError:
        # Python source may declare another encoding.
        try:
            if path.stat().st_size <= MAX_SOURCE:
                with tokenize.open(path) as file:
                    return file.read()
        except (OSError, SyntaxError, UnicodeError):
            pass
        raise


def _line_range(lines: str, tree: ast.Module, name: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)(?:\s*[-–:]\s*(\d+))?\s*", lines)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 0 < first <= last:
        raise InputError(f"{spell('lines')} cannot be {lines!r}. Write two line numbers, as in 12-18, or auto or all.")
    end = tree.body[-1].end_lineno or 0
    if first > end:
        raise InputError(f"{name} ends at line {end}, before lines {lines}.")
    if find_lines(tree, first, last) is None:
        raise InputError(
            f"Lines {first}-{last} of {name} are not whole statements of one block. "
            "Move the ends to where statements begin and end."
        )
    return first, last


def local_sources(
    folder: Path, source: str, package: str = "", keeps: Callable[[str], bool] = lambda name: True
) -> dict[str, str]:
    """Return the files in `folder` that `source`, a file of `package`, imports, directly or not."""
    found: dict[str, str] = {}
    waiting = sorted(candidate_modules(source, package))
    while waiting and len(found) < MAX_NEIGHBOURS:
        path = waiting.pop().replace(".", "/")
        for name in (f"{path}/__init__.py", f"{path}.py"):
            if name not in found and keeps(name) and (folder / name).is_file():
                found[name] = read_source(folder / name)
                waiting += sorted(candidate_modules(found[name], name.rpartition("/")[0].replace("/", ".")))
    return found


def with_imports(workload: Workload, folder: Path, source: str) -> Workload:
    """Add the files in `folder` that `source` imports to the workload's neighbours."""
    found = local_sources(folder, source)
    whole = workload.model_copy(update={"neighbours": workload.neighbours | found})
    is_shipped = folder.resolve().is_relative_to(places.PACKAGE)
    return whole if is_shipped else withholding(whole, folder, found)


def withholding(workload: Workload, folder: Path, names: Iterable[str]) -> Workload:
    """Mark these neighbours, which lie in `folder`, as files that are published only if they are attached."""
    texts, itself = workload.neighbours, workload.path and Path(workload.path).resolve()
    paths = {name: (folder / name).resolve() for name in names if texts[name].strip()}
    local = workload.local_files | {name: as_typed(path) for name, path in paths.items() if path != itself}
    fingerprint = slow_digest(json.dumps({name: texts[name] for name in sorted(local)})) if local else ""
    return workload.model_copy(update={"local_files": dict(sorted(local.items())), "fingerprint": fingerprint})


def _from_function(function: Callable[..., Any]) -> Workload:
    name = getattr(function, "__name__", repr(function))
    try:
        source = inspect.getsource(function)
        # Dedenting would also change the text inside multi-line strings.
        node = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source).body[0]
    except (OSError, TypeError, SyntaxError):
        node = None
    node = node.body[0] if isinstance(node, ast.If) else node
    if not isinstance(node, ast.FunctionDef):
        raise InputError(f"Cannot read the source of {name}. Define the workload with def, in a file or a cell.")
    source = textwrap.dedent(source)
    if not _parses_as(source, node):
        source = ast.unparse(node) + "\n"
    if outside := _outside_names(source, function):
        raise InputError(
            f"The workload {name} uses {', '.join(outside)} from outside itself. Only its own source is sent "
            "to each environment: import or define that inside it, or make it an argument."
        )
    # A notebook's cell has no file, and its kernel imports from the working directory.
    file = Path(inspect.getfile(function))
    in_cell = function.__module__ == "__main__" and "__file__" not in function.__globals__
    workload = Workload(form="setup", name=f"{node.name}.py", source=source, function=node.name)
    return with_imports(with_imports(workload, places.CARRIED, source), Path.cwd() if in_cell else file.parent, source)


def _parses_as(source: str, node: ast.FunctionDef) -> bool:
    try:
        return ast.dump(ast.parse(source).body[0]) == ast.dump(node)
    except SyntaxError:
        return False


def _outside_names(source: str, function: Callable[..., Any]) -> list[str]:
    used: set[str] = set()
    defined = {function.__name__, "__file__"}
    tables = [symtable.symtable(source, "workload", "exec")]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        for symbol in table.get_symbols():
            if symbol.is_global():
                if symbol.is_referenced():
                    used.add(symbol.get_name())
                if symbol.is_assigned() or symbol.is_imported():
                    defined.add(symbol.get_name())
    shadowed = {name for name in getattr(function, "__globals__", {}) if not name.startswith("__")}
    standard = set(vars(builtins)) - {"display", "get_ipython"} - (shadowed - {"open", "exit", "quit"})
    return sorted(used - defined - standard)
