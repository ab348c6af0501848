"""A suite's files, and the workload that stands for them."""

import ast
import contextlib
import os
import pprint
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from kit.base.errors import InputError
from kit.inputs.workloads import local_sources, read_source, withholding
from kit.model.workload import Workload

CARRIED = Path(__file__).resolve().with_name("carried")
MAX_FILES = 5000


def python_files(path: Path) -> list[Path]:
    """Return the file, or those of the folder at any depth, without hidden ones and environments."""
    paths = [path] if path.is_file() else []
    for top, folders, names in os.walk(path):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = [] if is_environment else sorted(name for name in folders if not name.startswith((".", "__")))
        paths += [Path(top, name) for name in sorted(names) if name.lower().endswith(".py") and name[0] != "."]
        if len(paths) > MAX_FILES:
            raise InputError(f"{path} has over {MAX_FILES:,} Python files. Give the folder that has the benchmarks.")
    return paths


def tree_of(file: Path) -> ast.Module:
    """A file that is not Python reads as empty here. Importing it on a side then says what is wrong."""
    with contextlib.suppress(SyntaxError, ValueError):
        return ast.parse(read_source(file))
    return ast.Module([], [])


def base_of(file: Path) -> Path:
    """Return the folder from which the file is imported: the first above it that is no package."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


def top_name(file: Path, base: Path) -> str:
    return file.relative_to(base).with_suffix("").parts[0]


def with_imports(file: Path, base: Path) -> dict[Path, str]:
    """Return a file's source, and that of the suite's other files that it imports.

    Another package in `base` may be the project itself, which is the sides' to bring.
    """
    own, parts = top_name(file, base), file.relative_to(base).parts[:-1]
    inits = [base.joinpath(*parts[: depth + 1], "__init__.py") for depth in range(len(parts))]
    sources = {path: read_source(path) for path in (file, *inits) if path.is_file()}
    imported = local_sources(
        base, sources[file], ".".join(parts), lambda name: "/" not in name or name.startswith(f"{own}/")
    )
    return sources | {base / name: source for name, source in imported.items()}


def workload_of(
    typed: Path,
    root: Path,
    runner: str,
    sources: dict[Path, str],
    benchmarks: Collection[Path],
    arguments: dict[str, Any],
    requirements: Iterable[str] = (),
    notes: Sequence[str] = (),
) -> Workload:
    """`runner` names the carried module and its class, as `kit_asv.AsvSuite`, and `arguments` are the class's.

    Of `sources`, only the files that define `benchmarks` are the workload, and are published.
    """
    module, _, kind = runner.partition(".")
    written = (f"{name}={pprint.pformat(value, width=100, sort_dicts=False)}" for name, value in arguments.items())
    given = "".join(f"    {text},\n".replace("\n ", "\n        ") for text in ("__file__", *written))
    neighbours = {name_in(root, file): source for file, source in sorted(sources.items())}
    runners = ("kit_suite.py", f"{module}.py")
    neighbours |= {name: (CARRIED / name).read_text() for name in runners}
    workload = Workload(
        form="suite",
        name=f"{typed.resolve().stem}-suite.py",
        source=f"from {module} import {kind}\n\nsuite = {kind}(\n{given})\n",
        path=str(typed),
        root=os.path.relpath(root),
        neighbours=neighbours,
        runners=runners,
        requirements=tuple(dict.fromkeys(requirements)),
        notes=tuple(notes),
    )
    return withholding(workload, root, (name_in(root, file) for file in sources if file not in benchmarks))


def name_in(folder: Path, file: Path) -> str:
    return file.relative_to(folder).as_posix()


def nearest(path: Path, names: Collection[str]) -> list[Path]:
    """Return the files of these names in the folder and those above it, the nearest first."""
    return [folder / name for folder in (path, *path.parents) for name in names if (folder / name).is_file()]
