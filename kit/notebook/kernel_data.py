"""Carry what a cell needs from its kernel to the sides, as source and arrays. A pickle is tied to one release."""

import ast
import builtins
import inspect
import io
import math
import sys
import textwrap
import types
from collections.abc import Mapping
from typing import Any

from kit.base import places
from kit.base.digests import file_digest
from kit.base.errors import InputError
from kit.inputs.forms import names

MAX_CHARACTERS = 4 << 20


def inputs_of(source: str) -> list[str]:
    """Return the names that the source may read before it has set them."""
    inputs: list[str] = []
    known: set[str] = set()
    for statement in ast.parse(source).body:
        nodes = list(ast.walk(statement))
        inner = {node.arg for node in nodes if isinstance(node, ast.arg)}
        inner |= names([node.target for node in nodes if isinstance(node, ast.comprehension | ast.For)], ast.Store)
        inner |= {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
        inner |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
            inner |= names([statement], ast.Store)
        updated = names([node.target for node in nodes if isinstance(node, ast.AugAssign)], ast.Store)
        inputs += sorted((names([statement], ast.Load) | updated) - inner - known - set(inputs))
        known |= inner | names([statement], ast.Store)
    return inputs


class Carrier:
    """Writes a module that sets the same names."""

    def __init__(self, kernel: Mapping[str, Any]) -> None:
        self.kernel = kernel
        self.imports: list[str] = []
        self.statements: list[str] = []
        self.carried: list[str] = []

    @property
    def source(self) -> str:
        return "\n".join([*dict.fromkeys(self.imports), *self.statements]) + "\n"

    def carry(self, source: str) -> None:
        """Take what this source reads."""
        paths = [ast.unparse(node) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
        for name, _, rest in (path.partition(".") for path in paths):
            # Importing a package need not import its modules.
            if (
                isinstance(self.kernel.get(name), types.ModuleType)
                and f"{self.kernel[name].__name__}.{rest}" in sys.modules
            ):
                self.imports.append(f"from {self.kernel[name].__name__}.{rest} import __name__ as _")
        for name in inputs_of(source):
            is_builtin = self.kernel.get(name) is getattr(builtins, name, self)
            if name in self.kernel and name not in self.carried and not is_builtin:
                self.carried.append(name)
                self._carry(name, self.kernel[name])
        if len(self.source) > MAX_CHARACTERS:
            raise InputError(f"The cell's data is over {MAX_CHARACTERS >> 20} MiB as text. Keep it in numpy arrays.")

    def _carry(self, name: str, value: Any) -> None:
        home, own_name = getattr(value, "__module__", None), getattr(value, "__name__", "")
        if isinstance(value, types.ModuleType):
            self.imports.append(f"import {own_name}" + (f" as {name}" if name != own_name else ""))
        elif isinstance(value, types.FunctionType) and home == "__main__" and own_name == name:
            source = textwrap.dedent(inspect.getsource(value))
            self.carry(source)
            self.statements.append(source)
        elif callable(value) and home and (public := _public_home(value, home, own_name)):
            self.imports.append(f"from {public} import {own_name} as {name}")
        else:
            self.statements.append(f"{name} = {self._expression(value, name)}")

    def _expression(self, value: Any, name: str) -> str:
        kind, numpy, torch = type(value), sys.modules.get("numpy"), sys.modules.get("torch")
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, complex, str, bytes, range):
            return repr(value)
        if kind in (list, tuple, set, frozenset):
            return f"{kind.__name__}([{', '.join(self._expression(item, name) for item in value)}])"
        if kind is dict:
            pairs = (f"{self._expression(k, name)}: {self._expression(v, name)}" for k, v in value.items())
            return f"{{{', '.join(pairs)}}}"
        if numpy and (kind is numpy.ndarray or isinstance(value, numpy.generic)) and not value.dtype.hasobject:
            return self._array(value) + ("[()]" if kind is not numpy.ndarray else "")
        if torch and kind is torch.Tensor and value.layout == torch.strided:
            self.imports.append("import torch as _torch")
            plain = value.detach().cpu()
            array = self._array((plain.float() if value.dtype == torch.bfloat16 else plain).numpy())
            placed = f"_torch.from_numpy({array}).to({value.device.type!r}, _{value.dtype})"
            return placed + (".requires_grad_()" if value.requires_grad else "")
        raise InputError(
            f"{name} has a {kind.__name__}, which cannot go to the sides. Only plain data, arrays, tensors, modules "
            "and functions can. Make it in the cell, before the last statement."
        )

    def _array(self, value: Any) -> str:
        data = io.BytesIO()
        sys.modules["numpy"].save(data, value, allow_pickle=False)
        draft = places.cache_folder("arrays") / f"draft-{id(self)}"
        draft.write_bytes(data.getbuffer())
        path = draft.replace(draft.with_name(f"{file_digest(draft)}.npy"))
        self.imports.append("import numpy as _numpy")
        return f"_numpy.load({str(path)!r})"


def _public_home(value: Any, home: str, name: str) -> str | None:
    """A private module may have another name in another release, so the shortest path to the value is taken."""
    parts = home.split(".")
    paths = (".".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    return next((p for p in paths if p != "__main__" and getattr(sys.modules.get(p), name, None) is value), None)
