"""Act on a module as soon as it has been imported, before its importer can use it."""

from __future__ import annotations

import contextlib
import importlib.machinery
import sys
from collections import defaultdict
from typing import Any, Callable

Action = Callable[[Any], None]


def after_import(name: str, action: Action) -> None:
    """Call `action` with the module: now if it is there already, and otherwise when it comes."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    _finder.actions[name].append(action)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


class _Finder:
    def __init__(self) -> None:
        self.actions: dict[str, list[Action]] = defaultdict(list)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.actions:
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        # These kinds of loader belong to one module, so changing one affects no other.
        loaders = importlib.machinery.SourceFileLoader, importlib.machinery.ExtensionFileLoader
        if spec and isinstance(spec.loader, loaders):
            execute = spec.loader.exec_module

            def execute_and_act(module: Any) -> None:
                execute(module)
                for action in self.actions[name]:
                    with contextlib.suppress(AttributeError):
                        action(module)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


_finder = _Finder()
