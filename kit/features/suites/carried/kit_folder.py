"""Run each workload of a folder as one benchmark."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import os
import sys
from collections.abc import Sequence

from kit_suite import Benchmark, Contents, Serve, Suite, declining


class FolderSuite(Suite):
    """`forms` has each file's form, or why it cannot be run. `imports` are the modules that all begin with."""

    def __init__(self, beside: str, files: dict[str, str], forms: dict[str, str], imports: Sequence[str]) -> None:
        super().__init__(beside, files)
        self.forms = forms
        self.imports = imports

    def read(self, labels: list[str]) -> dict[str, Contents]:
        for name in self.imports:
            # Each workload then meets the error itself.
            with contextlib.suppress(Exception):
                importlib.import_module(name)
        return {label: {label: self._benchmark(label)} for label in labels}

    def _benchmark(self, label: str) -> Benchmark:
        form = self.forms[label]
        return Benchmark(functools.partial(self._run, label) if form in ("setup", "work") else declining(form))

    def _run(self, label: str, serve: Serve) -> None:
        path = self.root / self.files[label]
        spec = importlib.util.spec_from_file_location("kit_case" if path.stem in sys.modules else path.stem, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        sys.argv = [str(path)]
        spec.loader.exec_module(module)
        work = None
        if self.forms[label] == "setup":
            takes_device = "device" in inspect.signature(module.setup).parameters
            work = module.setup(**({"device": os.environ["KIT_DEVICE"]} if takes_device else {}))
        work = getattr(module, "work", None) if work is None else work
        if not callable(work):
            raise TypeError(f"{label} gives {type(work).__name__}, not the function to time")
        serve(work)
