"""Write the way from a variable to an object as a programmer would."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Collection
from typing import Any

# Keys and positions are the user's data, and differ among holders that are really one.
ITEM = "[…]"


def name_of(way: list[Any], own_modules: Collection[str]) -> str:
    """`way` begins with a namespace or a function. The variables of `own_modules` are named without their module."""
    name = ""
    if isinstance(way[0], dict) and (module := way[0].get("__name__")) and module not in own_modules:
        name = str(module)
    for depth, (parent, child) in enumerate(zip(way, way[1:])):
        owner = way[depth - 1] if depth else None
        if isinstance(child, types.CellType) and isinstance(owner, types.FunctionType):
            cells = zip(owner.__code__.co_freevars, owner.__closure__ or ())
            name = next((variable for variable, cell in cells if cell is child), name)
        elif isinstance(parent, dict) and (owner is None or _is_namespace_of(owner, parent)):
            name = _with_attribute(name, parent, child)
        elif isinstance(parent, (dict, list, tuple, set, frozenset)) or type(parent).__name__ == "deque":
            name += ITEM
        elif not (isinstance(parent, types.CellType) or _is_namespace_of(parent, child)):
            name = _with_attribute(name, _attributes(parent), child)
    return name


def _with_attribute(name: str, attributes: dict[Any, Any], value: Any) -> str:
    key = next((key for key, item in list(attributes.items()) if item is value), None)
    return ".".join(filter(None, [name, key if isinstance(key, str) else ""]))


def _is_namespace_of(owner: Any, names: Any) -> bool:
    if isinstance(owner, type):
        return type(names) is dict and "__module__" in names
    with contextlib.suppress(AttributeError, TypeError):
        return object.__getattribute__(owner, "__dict__") is names
    return False


def _attributes(item: Any) -> dict[str, Any]:
    """Read only what is stored, since a property could do anything."""
    stored: dict[str, Any] = {}
    for base in type(item).__mro__:
        for name, field in base.__dict__.items():
            if isinstance(field, (types.MemberDescriptorType, types.GetSetDescriptorType)):
                with contextlib.suppress(Exception):
                    stored[name] = field.__get__(item)
    own = stored.pop("__dict__", {})
    return {**own, **stored} if type(own) is dict else stored
