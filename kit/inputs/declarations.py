"""Find the parameters that a notebook declares, and their types, without running it."""

import ast
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kit.base.errors import InputError
from kit.base.files import read_text

MAX_NOTEBOOK_BYTES = 200 * 2**20

_SCALARS: dict[str, type] = {"str": str, "int": int, "float": float, "bool": bool}
_MAGICS = re.compile(r"^[%!].*$", re.MULTILINE)


@dataclass(frozen=True)
class Parameter:
    """`kind` is str, int, float, bool or list, or None where the notebook does not say."""

    default: Any = None
    kind: type | None = None
    optional: bool = False
    item: "Parameter | None" = None


def notebook_parameters(path: Path) -> dict[str, Parameter]:
    """Return the parameters in the cell tagged `parameters`, or none if there is no such cell."""
    text = read_text(Path(path), MAX_NOTEBOOK_BYTES)
    try:
        cells = json.loads(text)["cells"]
        tagged = (cell for cell in cells if "parameters" in cell.get("metadata", {}).get("tags", ()))
        # papermill injects after the first tagged cell, so a later one would undo what is given.
        source = next(("".join(cell["source"]) for cell in tagged), "")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path} is not a Jupyter notebook. Give an .ipynb file.") from None
    try:
        return declared_parameters(source)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def declared_parameters(source: str) -> dict[str, Parameter]:
    """Return the names that `source` assigns at its top level. A computed default is given as None."""
    try:
        statements = ast.parse(_MAGICS.sub("", source)).body
    except SyntaxError as error:
        raise InputError(f"line {error.lineno} of the parameters cell is not Python: {error.msg}.") from None
    parameters = {}
    for statement in statements:
        if isinstance(statement, ast.Assign):
            targets, annotation = statement.targets, None
        elif isinstance(statement, ast.AnnAssign):
            targets, annotation = [statement.target], statement.annotation
        else:
            continue
        for target in targets:
            if isinstance(target, ast.Name):
                parameters[target.id] = parameter_of(annotation, statement.value)
    return parameters


def parameter_of(annotation: ast.expr | None, value: ast.expr | None) -> Parameter:
    """Return the parameter that an annotation and a default value declare. Either may be missing."""
    try:
        default = ast.literal_eval(value) if value else None
    except (ValueError, TypeError):
        return _from_annotation(annotation)
    annotated, implied = _from_annotation(annotation), _from_default(default)
    kind = annotated.kind or implied.kind
    optional = annotated.optional or (value is not None and default is None)
    return Parameter(default, kind, optional, annotated.item or implied.item)


def _from_default(default: Any) -> Parameter:
    if isinstance(default, list | tuple):
        return Parameter(kind=list, item=_union([_from_default(item) for item in default]))
    return Parameter(kind=type(default) if type(default) in _SCALARS.values() else None)


def _from_annotation(annotation: ast.expr | None) -> Parameter:
    match annotation:
        case ast.Constant(value=None):
            return Parameter(optional=True)
        case ast.Constant(value=str(text)):
            try:
                return _from_annotation(ast.parse(text, mode="eval").body)
            except SyntaxError:
                return Parameter()
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return Parameter(kind=list if name in ("list", "List", "Sequence") else _SCALARS.get(name))
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _union([_from_annotation(left), _from_annotation(right)])
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name), slice=inner):
            members = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            if name in ("list", "List", "Sequence"):
                return Parameter(kind=list, item=_from_annotation(inner))
            if name in ("Optional", "Union"):
                union = _union([_from_annotation(member) for member in members])
                return replace(union, optional=union.optional or name == "Optional")
    return Parameter()


def _union(members: list[Parameter]) -> Parameter:
    typed = {replace(member, optional=False) for member in members if member != Parameter(optional=True)}
    if typed == {Parameter(kind=int), Parameter(kind=float)}:
        typed = {Parameter(kind=float)}
    only = typed.pop() if len(typed) == 1 else Parameter()
    return replace(only, optional=any(member.optional for member in members))
