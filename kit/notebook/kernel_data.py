"""Carry what a cell needs from its kernel to the sides, as source and arrays. A pickle is tied to one release."""

import ast
import builtins
import inspect
import io
import linecache
import math
import sys
import textwrap
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kit.base import places
from kit.base.digests import file_digest
from kit.base.errors import InputError
from kit.base.figures import listed
from kit.notebook.scopes import Names

MAX_CHARACTERS = 4 << 20
_MAKE_IT = "Make it in the cell, before the last statement."


class Carrier:
    """Writes a module that sets the same names."""

    def __init__(self, kernel: Mapping[str, Any]) -> None:
        self.kernel = kernel
        self.imports: list[str] = []
        self.statements: list[str] = []
        self.carried: list[str] = []
        self.arrays: list[Path] = []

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
        names = Names(source)
        for name in names.inputs:
            is_builtin = self.kernel.get(name) is getattr(builtins, name, self)
            if name not in self.kernel or name in self.carried or is_builtin:
                continue
            lists: list[list[Any]] = [self.imports, self.statements, self.carried, self.arrays]
            sizes = [len(items) for items in lists]
            try:
                self.carried.append(name)
                self._carry(name, self.kernel[name])
                if len(self.source) > MAX_CHARACTERS:
                    raise InputError(f"{name} is over {MAX_CHARACTERS >> 20} MiB as text. Keep it in numpy arrays.")
            except InputError:
                # The code sets this name too, so the kernel's value may be only what an earlier run left.
                if name in names.needed:
                    raise
                for items, size in zip(lists, sizes, strict=True):
                    del items[size:]

    def _carry(self, name: str, value: Any) -> None:
        home, own_name = getattr(value, "__module__", None), getattr(value, "__name__", "")
        if isinstance(value, types.ModuleType):
            self.imports.append(f"import {own_name}" + (f" as {name}" if name != own_name else ""))
        elif home == "__main__" and own_name == name and inspect.isfunction(inspect.unwrap(value)):
            self.statements.append(self._function(inspect.unwrap(value), name))
        elif callable(value) and home and (public := _public_home(value, home, own_name)):
            self.imports.append(f"from {public} import {own_name} as {name}")
        else:
            self.statements.append(f"{name} = {self._expression(value, name)}")

    def _function(self, function: types.FunctionType, name: str) -> str:
        """Return its source, once what that reads has been carried."""
        if function.__closure__:
            outer = listed(list(function.__code__.co_freevars))
            raise InputError(f"{name} has a function that uses {outer} of the function that made it. {_MAKE_IT}")
        try:
            source = self._lambda(function, name) if function.__name__ == "<lambda>" else inspect.getsource(function)
        except (OSError, SyntaxError):
            raise InputError(f"{name} has a function whose source cannot be read. {_MAKE_IT}") from None
        self.carry(source := textwrap.dedent(source))
        return source

    def _lambda(self, function: types.FunctionType, name: str) -> str:
        """Its defaults go as the values that it has, since `lambda n=n:` is written to keep those."""

        def value(item: Any) -> ast.expr:
            return ast.parse(self._expression(item, name), mode="eval").body

        node, keywords = _lambda_node(function), function.__kwdefaults__ or {}
        node.args.defaults = [value(item) for item in function.__defaults__ or ()]
        node.args.kw_defaults = [value(keywords[a.arg]) if a.arg in keywords else None for a in node.args.kwonlyargs]
        return f"({ast.unparse(node)})"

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
        if kind is types.FunctionType and value.__module__ == "__main__":
            if value.__name__ == "<lambda>":
                return self._function(value, name)
            if self.kernel.get(own_name := value.__name__) is value:
                self.carry(own_name)
                return str(own_name)
        if numpy and (kind is numpy.ndarray or isinstance(value, numpy.generic)) and not value.dtype.hasobject:
            return self._array(value, name) + ("[()]" if kind is not numpy.ndarray else "")
        if torch and kind is torch.Tensor and value.layout == torch.strided:
            self.imports.append("import torch as _torch")
            plain = value.detach().cpu()
            array = self._array((plain.float() if value.dtype == torch.bfloat16 else plain).numpy(), name)
            placed = f"_torch.from_numpy({array}).to({value.device.type!r}, _{value.dtype})"
            return placed + (".requires_grad_()" if value.requires_grad else "")
        raise InputError(
            f"{name} has a {kind.__name__}, which cannot go to the sides. Only plain data, arrays, tensors, modules "
            f"and the notebook's top-level functions can. {_MAKE_IT}"
        )

    def _array(self, value: Any, name: str) -> str:
        """Elsewhere, the file is looked for in the working folder."""
        data = io.BytesIO()
        sys.modules["numpy"].save(data, value, allow_pickle=False)
        draft = places.cache_folder("arrays") / f"draft-{id(self)}"
        draft.write_bytes(data.getbuffer())
        path = draft.replace(draft.with_name(f"{name}-{file_digest(draft)[:16]}.npy"))
        self.arrays += [path] * (path not in self.arrays)
        self.imports += ["import os as _os", "import numpy as _numpy"]
        return f"_numpy.load(_saved if _os.path.exists(_saved := {str(path)!r}) else {path.name!r})"


def _lambda_node(function: types.FunctionType) -> ast.Lambda:
    """Python keeps only the line that a lambda is on, so those on that line are told apart by their compiled code."""

    def meaning(code: types.CodeType) -> object:
        constants = [meaning(item) if inspect.iscode(item) else repr(item) for item in code.co_consts]
        return code.co_code, code.co_names, code.co_varnames, constants

    code = function.__code__
    tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno]
    for node in nodes:
        compiled = compile(ast.Expression(node), code.co_filename, "eval")
        if len(nodes) == 1 or meaning(code) in map(meaning, filter(inspect.iscode, compiled.co_consts)):
            return node
    raise OSError


def _public_home(value: Any, home: str, name: str) -> str | None:
    """A private module may have another name in another release, so the shortest path to the value is taken."""
    parts = home.split(".")
    paths = (".".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    return next((p for p in paths if p != "__main__" and getattr(sys.modules.get(p), name, None) is value), None)
