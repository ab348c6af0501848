"""Describe the arguments of functions and of torch's operators in a few plain words, without running their code."""

from __future__ import annotations

import re
import sys
import time
from collections import defaultdict
from types import FrameType
from typing import Any

MAX_ATTRIBUTES = 150
# Any other text may be the user's data.
_SETTING = re.compile(r"[A-Za-z_][\w.-]{0,23}")
_ARRAYS = ("torch", "numpy", "pandas", "pyarrow", "polars", "jax", "jaxlib", "cupy")


def arguments_of(frame: FrameType) -> dict[str, str]:
    """An argument that only holds settings, as a configuration does, is described one attribute at a time."""
    code, values, described = frame.f_code, frame.f_locals, {}
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        if name in values:
            described[name] = _described(values[name])
            described.update((f"{name}.{key}", text) for key, text in _settings(values[name]).items())
    return described


def _is_plain(value: Any) -> bool:
    return (
        value is None or type(value) in (bool, int, float) or (type(value) is str and bool(_SETTING.fullmatch(value)))
    )


def _described(value: Any) -> str:
    kind = type(value)
    if _is_plain(value):
        return repr(value)
    if kind in (list, tuple, dict, set, frozenset):
        return f"a {kind.__name__} of {len(value):,}"
    try:
        if kind.__module__.partition(".")[0] in _ARRAYS and hasattr(kind, "dtype") and hasattr(kind, "shape"):
            return f"{kind.__name__}[{', '.join(map(str, value.shape))}] of {str(value.dtype)[:40]}"
    except Exception:
        # The object may still be under construction.
        pass
    return f"a {kind.__name__}"


def _settings(value: Any) -> dict[str, str]:
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    if type(attributes) is not dict or len(attributes) > MAX_ATTRIBUTES:
        return {}
    return {key: repr(item) for key, item in attributes.items() if type(key) is str and _is_plain(item)}


def operator_recorder(calls: dict[tuple[str, str], list[float]]) -> Any:
    """Return a context in which each operator's count and time is added up, by the source of its arguments."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
            keywords = keywords or {}
            words = [*map(_source, arguments), *(f"{name}={_source(value)}" for name, value in keywords.items())]
            began = time.perf_counter()
            output = operator(*arguments, **keywords)
            entry = calls[str(operator), ", ".join(words)]
            entry[0] += 1
            entry[1] += time.perf_counter() - began
            return output

    return Recorder()


def no_calls() -> dict[tuple[str, str], list[float]]:
    return defaultdict(lambda: [0, 0.0])


def _source(value: Any) -> str:
    torch = sys.modules["torch"]
    if isinstance(value, torch.Tensor):
        is_plain = value.layout != torch.strided or value.is_nested or value.is_contiguous()
        shape = "'nested'" if value.is_nested else list(value.shape)
        device = "" if value.device.type == "cpu" else f", device={value.device.type!r}"
        return f"tensor({shape}, {value.dtype}{'' if is_plain else f', strides={list(value.stride())}'}{device})"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, torch.device) or (isinstance(value, float) and value - value != 0):
        return f"{'float' if isinstance(value, float) else 'torch.device'}({str(value)!r})"
    return repr(value)[:100]
