"""Python imports this as it starts. It has the kit follow the process, and then runs the environment's own."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
# A command may start any Python, and the kit's code needs 3.9.
if sys.version_info[:2] >= (3, 9) and "KIT_COMMAND" in os.environ:
    _package = sys.modules["_kit"] = types.ModuleType("_kit")
    _package.__path__ = [os.path.normpath(os.path.join(_folder, "../../.."))]
    importlib.import_module("_kit.worker.commands.child").follow(os.environ["KIT_COMMAND"])
_own = importlib.machinery.PathFinder.find_spec("sitecustomize")
if _own and _own.loader:
    _own.loader.exec_module(importlib.util.module_from_spec(_own))
