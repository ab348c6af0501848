"""Turn a value, as it was typed or as papermill guessed it, into the type that its parameter declares."""

import math
import re
from typing import Any

from kit.base.errors import InputError
from kit.inputs import located_yaml
from kit.inputs.declarations import Parameter

_VERSION_NAMES = ("version", "baseline")
_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_WHOLE = re.compile(r"([+-]?[0-9]{1,30}(?:_[0-9]{3})*)(?:\.0{1,2})?")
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
    if parameter.kind is bool:
        return _truth(name, value)
    if parameter.kind is int:
        return _whole(name, value)
    return _number(name, value) if parameter.kind is float else _text(name, value)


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


def _truth(name: str, value: Any) -> bool:
    truth = _TRUTH.get(str(value).strip().lower())
    if truth is None:
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return truth


def _whole(name: str, value: Any) -> int:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if whole := _WHOLE.fullmatch(str(value).strip()):
        return int(whole[1])
    raise InputError(f"{name} must be a whole number in plain digits, such as 1000, not {value!r}.")


def _number(name: str, value: Any) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name} must be a number with no unit, such as 0.05, not {value!r}.")
    return number
