"""Turn a value, as it was typed or as papermill guessed it, into the type that its parameter declares."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, FiniteFloat, TypeAdapter, ValidationError

from kit.base.errors import InputError
from kit.inputs import located_yaml
from kit.inputs.declarations import Parameter


def _without_thousands(value: Any) -> Any:
    if re.search(r"\.\d{3}", str(value)):
        raise ValueError("1.000 is one to some people and a thousand to others")
    return value


Whole = Annotated[int, BeforeValidator(_without_thousands)]

_VERSION_NAMES = ("version", "baseline")
_SCALARS: dict[type, tuple[TypeAdapter[Any], str]] = {
    bool: (TypeAdapter(bool), "true or false"),
    int: (TypeAdapter(Whole), "a whole number in plain digits, such as 1000"),
    float: (TypeAdapter(FiniteFloat), "a number with no unit, such as 0.05"),
}
_PREFIXED_VERSION = re.compile(r"[vV]([0-9]+(?:\.\S+)?)")
_SEVERAL_VERSIONS = re.compile(r"[vV]?[0-9][\w.*+]*[\s,;]+[vV]?[0-9].*")
# The commas in `numpy>=1,<2` and `datasets[audio,vision]` belong to one item.
_ITEM = re.compile(r"(?:\[[^\[\]]*\]|,(?=\s*(?:[<>]|[=!~]=))|[^,])+")


def convert(name: str, value: Any, parameter: Parameter) -> Any:
    """Return `value` as the parameter's type. A number given for text is returned unchanged."""
    if parameter.optional and isinstance(value, str) and value.strip() in ("null", "None"):
        return None
    if value is None:
        if parameter.optional:
            return None
        raise InputError(f"{name} has no value. Give it one, or leave it out to use the default.")
    if parameter.kind is list:
        return [convert(name, item, parameter.item or Parameter()) for item in _items(name, value)]
    if parameter.kind is None:
        return _text(name, value)
    if isinstance(value, list | tuple):
        raise InputError(f"{name} takes one value, not a list. To try several, list them under `matrix`.")
    if isinstance(value, dict):
        raise InputError(f"{name} takes a plain value, not `key: value`. If that is text, put it in quotes.")
    if parameter.kind not in _SCALARS:
        return _text(name, value)
    adapter, expected = _SCALARS[parameter.kind]
    try:
        # As text, since pydantic would take True for the number 1.
        return adapter.validate_python(str(value).strip())
    except ValidationError:
        raise InputError(f"{name} must be {expected}, not {value!r}.") from None


def _items(name: str, value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if not isinstance(value, str):
        return [value]
    if value.lstrip().startswith("["):
        return [item.plain() for item in located_yaml.parse(value, name).items()]
    return [item.strip() for item in _ITEM.findall(value) if item.strip()]


def _text(name: str, value: Any) -> Any:
    if name not in _VERSION_NAMES or not isinstance(value, str):
        return value
    value = value.strip()
    if _SEVERAL_VERSIONS.fullmatch(value):
        raise InputError(
            f"{name} is {value!r}, which is not one version. Write a version with dots, "
            "and several as a list under `matrix`: [4.51.3, 4.52.1]."
        )
    prefixed = _PREFIXED_VERSION.fullmatch(value)
    return prefixed[1] if prefixed else value
