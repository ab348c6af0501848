"""Perf Repro Kit: is the slowdown real, how large, since when, why, and did the results change."""

import importlib
from typing import TYPE_CHECKING, Any

from kit.base.errors import InputError, KitError, RegressionError, RunError

if TYPE_CHECKING:
    from kit.api import bisect, compare, plan, run
    from kit.bench.in_process import measure
    from kit.envs.releases import release
    from kit.model.result import Result
    from kit.model.section import Section, Table
    from kit.model.side import Side
    from kit.notebook.session import Notebook
    from kit.runs.loading import load
    from kit.torchbench.triaging import triage

# Imported on first use, so that `import kit` and `kit --help` stay quick.
_NAMES_IN = {
    "kit.api": ("bisect", "compare", "plan", "run"),
    "kit.base.errors": ("InputError", "KitError", "RegressionError", "RunError"),
    "kit.bench.in_process": ("measure",),
    "kit.envs.releases": ("release",),
    "kit.model.result": ("Result",),
    "kit.model.section": ("Section", "Table"),
    "kit.model.side": ("Side",),
    "kit.notebook.session": ("Notebook",),
    "kit.runs.loading": ("load",),
    "kit.torchbench.triaging": ("triage",),
}
_HOMES = {name: module for module, names in _NAMES_IN.items() for name in names}
__all__ = [
    "InputError",
    "KitError",
    "Notebook",
    "RegressionError",
    "Result",
    "RunError",
    "Section",
    "Side",
    "Table",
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
