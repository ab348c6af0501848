"""Start both sides alike, with the same random numbers and each rank on its GPU, whenever a library is imported."""

from __future__ import annotations

import contextlib
import importlib.machinery
import os
import random
import sys
from typing import Any, Callable

from ..timing import gpu_peaks


def _value() -> int:
    return int(os.environ.get("RANK", "0") or 0)


def seed() -> None:
    """Seed whichever libraries the workload has imported."""
    random.seed(_value())
    # numpy loads its random module on first use, so it has to be asked for.
    with contextlib.suppress(AttributeError, KeyError):
        sys.modules["numpy"].random.seed(_value())
    with contextlib.suppress(AttributeError, KeyError):
        sys.modules["torch"].manual_seed(_value())


def begin(device: str) -> None:
    """Prepare what is imported already, and arrange to prepare the rest as it comes."""

    def start_torch(torch: Any) -> None:
        torch.manual_seed(_value())
        gpu_peaks.share()
        _choose_gpu(torch, device)

    seed()
    gpu_peaks.share()
    if "torch" in sys.modules:
        _choose_gpu(sys.modules["torch"], device)
    sys.meta_path.insert(0, _AfterImport({"numpy.random": lambda module: module.seed(_value()), "torch": start_torch}))


def _choose_gpu(torch: Any, device: str) -> None:
    if device == "cuda" and "LOCAL_RANK" in os.environ and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())


class _AfterImport:
    def __init__(self, actions: dict[str, Callable[[Any], None]]) -> None:
        self.actions = actions

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.actions:
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        # This kind of loader belongs to one module, so changing it affects no other.
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            execute = spec.loader.exec_module

            def execute_and_act(module: Any) -> None:
                execute(module)
                with contextlib.suppress(AttributeError):
                    self.actions[name](module)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec
