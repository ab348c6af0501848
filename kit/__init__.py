"""Perf Repro Kit: is the slowdown real, how large, since when, why, and did the results change."""

import importlib
from typing import TYPE_CHECKING, Any

from kit.base.errors import InputError, KitError, RegressionError, RunError

if TYPE_CHECKING:
    from kit.api import bisect, compare, run
    from kit.bench.in_process import measure
    from kit.envs.releases import release
    from kit.model.result import Result
    from kit.model.side import Side
    from kit.notebook.session import Notebook
    from kit.runs.loading import load
    from kit.runs.steps import plan
    from kit.torchbench.triaging import triage

# Imported on first use, so that `import kit` and `kit --help` stay quick.
_HOMES = {
    "Notebook": "kit.notebook.session",
    "Result": "kit.model.result",
    "Side": "kit.model.side",
    "bisect": "kit.api",
    "compare": "kit.api",
    "load": "kit.runs.loading",
    "measure": "kit.bench.in_process",
    "plan": "kit.runs.steps",
    "release": "kit.envs.releases",
    "run": "kit.api",
    "triage": "kit.torchbench.triaging",
}
__all__ = [
    "InputError",
    "KitError",
    "Notebook",
    "RegressionError",
    "Result",
    "RunError",
    "Side",
    "bisect",
    "compare",
    "load",
    "measure",
    "plan",
    "release",
    "run",
    "triage",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kit' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
