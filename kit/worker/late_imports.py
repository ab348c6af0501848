"""The modules that a library imports only once it is used, as torch does its compiler when an optimizer is made."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Sequence


class Watch:
    """Begins before a set-up."""

    def __init__(self) -> None:
        self.modules, self.variables = set(sys.modules), dict(os.environ)

    def imported(self) -> list[str]:
        """Return the new modules of installed packages that were there already, unless a variable may steer them."""
        if dict(os.environ) != self.variables:
            return []
        new = [name for name in list(sys.modules) if name not in self.modules]
        tops = {name.partition(".")[0] for name in new} & self.modules
        installed = {top for top in tops if "-packages" in str(getattr(sys.modules.get(top), "__file__", ""))}
        return [name for name in new if name.partition(".")[0] in installed]


def run(names: Sequence[str]) -> None:
    for name in names:
        # The set-up imports it again, and then fails in its own way.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
