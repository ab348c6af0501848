"""Read a function, or a file with `work` or `setup`, as a workload, with the source of its neighbours."""

import ast
import builtins
import inspect
import json
import os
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
from kit.inputs.attachments import as_typed
from kit.inputs.forms import form_of
from kit.inputs.imports import candidate_modules
from kit.inputs.replacing import replaced
from kit.model.frontend import format_option
from kit.model.settings import Settings
from kit.model.workload import Workload

MAX_SOURCE = 4 << 20
MAX_NEIGHBOURS = 200


def read(
    source: Callable[..., Any] | str | os.PathLike[str], settings: Settings | None = None, arguments: Sequence[str] = ()
) -> Workload:
    settings = settings or Settings()
    if callable(source):
        if settings.lines:
            raise InputError(f"{format_option('lines')} applies to a script, and this workload is a function.")
        workload = _from_function(source)
        return workload.model_copy(update={"source": replaced(workload.source, settings.replace)})
    path = Path(source)
    text = replaced(read_source(path), settings.replace)
    if (form := form_of(ast.parse(text, path))) == "script":
        raise InputError(f"{path} has no work() or setup(). Put the call to time in `def work():`.")
    workload = Workload(form=form, name=path.name, source=text, path=str(path), arguments=tuple(arguments))
    return with_imports(workload, path.resolve().parent, text)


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


def local_sources(
    folder: Path, source: str, package: str = "", keeps: Callable[[str], bool] = lambda name: True
) -> dict[str, str]:
    """Return the files in `folder` that `source`, a file of `package`, imports, directly or not."""
    sources: dict[str, str] = {}
    waiting = sorted(candidate_modules(source, package))
    while waiting and len(sources) < MAX_NEIGHBOURS:
        path = waiting.pop().replace(".", "/")
        for name in (f"{path}/__init__.py", f"{path}.py"):
            if name not in sources and keeps(name) and (folder / name).is_file():
                sources[name] = read_source(folder / name)
                waiting += sorted(candidate_modules(sources[name], name.rpartition("/")[0].replace("/", ".")))
    return sources


def with_imports(workload: Workload, folder: Path, source: str) -> Workload:
    """Add the files in `folder` that `source` imports to the workload's neighbours."""
    sources = local_sources(folder, source)
    whole = workload.model_copy(update={"neighbours": workload.neighbours | sources})
    is_shipped = folder.resolve().is_relative_to(places.PACKAGE)
    return whole if is_shipped else withholding(whole, folder, sources)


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
