"""Check and convert what papermill injected, since papermill itself only warns."""

import contextlib
import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from kit.base.errors import InputError, suggest
from kit.inputs.conversion import convert
from kit.inputs.declarations import Parameter, declared_parameters

_INJECTED = "# Parameters\n"


def read_history(cells: Sequence[str], names: dict[str, Any]) -> dict[str, Parameter]:
    """Return the parameters that the cells run so far declare, and correct their values in `names`."""
    declared: dict[str, Parameter] = {}
    for cell in cells:
        try:
            parameters = declared_parameters(cell)
        except InputError:
            continue
        if not (declared and cell.startswith(_INJECTED)):
            declared |= parameters
            continue
        for name in parameters:
            if name not in declared:
                raise InputError(f"This notebook has no parameter {name}. {suggest(name, declared)}")
            names[name] = convert(name, names[name], declared[name])
    return declared


def papermill_command(notebook: str, values: Mapping[str, Any], declared: Mapping[str, Parameter]) -> str:
    words = ["papermill", notebook, "out.ipynb"]
    for name, value in values.items():
        if name == "version" or name not in declared or value != declared[name].default:
            words += _argument(name, value)
    return shlex.join(words)


def _argument(name: str, value: Any) -> list[str]:
    if isinstance(value, list | tuple) or value is None:
        return ["-y", json.dumps({name: value})]
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            float(value)
            # -p would turn 4.50 into 4.5.
            return ["-r", name, value]
    return ["-p", name, str(value)]
