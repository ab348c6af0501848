"""Read a params file into the cells to run, checking all of it before anything is installed."""

import copy
import math
import os
import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kit.base import places
from kit.base.errors import InputError, suggest
from kit.base.files import read_text
from kit.inputs import located_yaml
from kit.inputs.conversion import convert
from kit.inputs.declarations import Parameter, notebook_parameters
from kit.inputs.located_yaml import Node
from kit.notebook.matrix.expansion import expand, identity
from kit.notebook.matrix.slurm_options import SlurmOptions, read_slurm_options

MAX_BYTES = 2**20
MAX_CELLS = 10_000

_RULES = ("include", "exclude")


@dataclass(frozen=True)
class Params:
    """Each cell is all that is injected into the notebook. `varied` are the names that the matrix sets."""

    path: Path
    notebook: Path
    cells: tuple[dict[str, Any], ...]
    varied: tuple[str, ...]
    slurm: SlurmOptions


def read_params(name_or_path: str) -> Params:
    """Read a params file, given by its path or by the name of a shipped one."""
    path = _find(os.fspath(name_or_path), [Path()], "params", ".yaml")
    root = located_yaml.parse(read_text(path, MAX_BYTES), str(path))
    sections = root.section("a params file", ("notebook", "parameters", "matrix", "slurm"))
    if "notebook" not in sections:
        raise root.error("no notebook is named. Add a line such as `notebook: convnext`.")
    name = sections["notebook"].text("notebook")
    try:
        notebook = _find(name, [path.parent, Path()], "notebooks", ".ipynb")
        reader = _CellReader(notebook.name, notebook_parameters(notebook))
    except InputError as error:
        raise sections["notebook"].error(str(error)) from None
    absent = Node(None, root.source, root.line)
    fixed = reader.values(sections.get("parameters", absent), "parameters")
    cells, varied = reader.cells(sections.get("matrix", absent), fixed)
    slurm = read_slurm_options(sections.get("slurm", absent))
    return Params(path.resolve(), notebook.resolve(), cells, varied, slurm)


def _find(given: str, bases: list[Path], kind: Literal["notebooks", "params"], suffix: str) -> Path:
    # Windows writes paths with backslashes, and macOS stores an accent apart from its letter.
    portable = given.replace("\\", "/")
    spellings = [given, unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable)]
    paths = [base / os.path.expanduser(spelling) for base in bases for spelling in spellings]
    shipped = {path.stem: path for path in places.shipped_folder(kind).glob(f"*{suffix}")}
    if (name := given.removesuffix(suffix)) in shipped:
        paths.append(shipped[name])
    for path in paths:
        if os.path.exists(path) and not os.path.isdir(path):
            return path
    searched = " or ".join(dict.fromkeys(str(base.resolve()) for base in bases))
    missing = f"There is no file {given}" + ("" if os.path.isabs(given) else f" in {searched}")
    what = "notebook" if kind == "notebooks" else "params file"
    raise InputError(f"{missing}, and no shipped {what} of that name. {suggest(Path(given).stem, shipped)}")


@dataclass(frozen=True)
class _CellReader:
    notebook: str
    declared: dict[str, Parameter]

    def cells(self, matrix: Node, fixed: dict[str, Any]) -> tuple[tuple[dict[str, Any], ...], tuple[str, ...]]:
        entries = matrix.entries("matrix")
        axes = {name: self.axis(name, *entry) for name, entry in entries.items() if name not in _RULES}
        _check_count(matrix, math.prod(len(values) for values in axes.values()))
        includes, excludes = (entries[rule][1].items() if rule in entries else [] for rule in _RULES)
        for node in excludes:
            _check_exclude(node, axes)
        include = [self.rule(node, "include") for node in includes]
        exclude = [self.rule(node, "exclude") for node in excludes]
        if not axes and not include:
            return (fixed,), ()
        combinations = expand(axes, include, exclude)
        if not combinations:
            raise entries["exclude"][0].error("exclude leaves no cell to run. Remove one of its entries.")
        _check_count(matrix, len(combinations))

        varied = tuple(dict.fromkeys([*axes, *(name for entry in include for name in entry)]))
        unvaried = {name: self.declared[name].default for name in varied} | fixed
        seen: set[Hashable] = set()
        for values, position in combinations:
            key = identity(unvaried | values, varied)
            if key in seen:
                origin = matrix if position is None else includes[position]
                words = ", ".join(f"{name}: {value}" for name, value in values.items())
                raise origin.error(f"the cell with {words} would run twice. Remove this entry.")
            seen.add(key)
        return tuple(copy.deepcopy(fixed | values) for values, _ in combinations), varied

    def axis(self, name: str, key: Node, node: Node) -> list[Any]:
        self.check_name(name, key, also=_RULES)
        if not node.items():
            raise key.error(f"{name} is an empty list, so there would be no cells. Add a value or remove it.")
        if isinstance(node.value, str) and "," in node.value and not node.quoted:
            raise node.error(
                f"{name} has commas but no brackets. Write [{node.value}] for several values, "
                "or put it in quotes for one."
            )
        values: dict[str, Any] = {}
        for item in node.items():
            value = self.value(name, item)
            if repr(value) in values:
                raise item.error(f"{name} lists {value} twice, so its cells would run twice. Remove one.")
            values[repr(value)] = value
        return list(values.values())

    def rule(self, node: Node, rule: str) -> dict[str, Any]:
        values = self.values(node, f"an entry of {rule}")
        if not values:
            raise node.error(f"this entry of {rule} is empty. Give it `name: value` lines, or remove it.")
        return values

    def values(self, node: Node, what: str) -> dict[str, Any]:
        values = {}
        for name, (key, value) in node.entries(what).items():
            self.check_name(name, key)
            values[name] = self.value(name, value)
        return values

    def value(self, name: str, node: Node) -> Any:
        try:
            return convert(name, node.plain(), self.declared[name])
        except InputError as error:
            raise node.error(str(error)) from None

    def check_name(self, name: str, key: Node, also: tuple[str, ...] = ()) -> None:
        if name == "out":
            raise key.error("out is set for each cell by `kit run`. Remove it, and give --out instead.")
        if name in self.declared:
            return
        if not self.declared:
            raise key.error(f"{self.notebook} has no parameters. Assign {name} in a cell tagged `parameters`.")
        known = [*(self.declared.keys() - {"out"}), *also]
        raise key.error(f"{self.notebook} has no parameter {name}. {suggest(name.lower(), known)}")


def _check_exclude(entry: Node, axes: dict[str, list[Any]]) -> None:
    for name, (key, _) in entry.entries("an entry of exclude").items():
        if name not in axes:
            raise key.error(f"exclude names {name}, which the matrix does not list. {suggest(name, axes)}")


def _check_count(matrix: Node, count: int) -> None:
    if count > MAX_CELLS:
        raise matrix.error(
            f"the matrix has {count:,} cells, and the limit is {MAX_CELLS:,}. Split it into several files."
        )
