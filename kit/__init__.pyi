from .api import Result, bisect, compare, load, plan, run, verify
from .base.errors import InputError, KitError, RegressionError, RunError
from .cli.magic import load_ipython_extension as load_ipython_extension
from .cli.repro import repro
from .cli.rerun import rerun
from .envs.releases import release
from .model.section import Section, Table
from .model.side import Side
from .notebook.notebook import Notebook
from .timing.measure import measure
from .torchbench.triaging import triage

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
    "repro",
    "rerun",
    "run",
    "triage",
    "verify",
]
