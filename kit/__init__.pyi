from .api import bisect, compare, plan, run, verify
from .base.errors import InputError, KitError, RegressionError, RunError
from .bench.in_process import measure
from .cli.magic import load_ipython_extension as load_ipython_extension
from .envs.releases import release
from .model.result import Result
from .model.section import Section, Table
from .model.side import Side
from .notebook.session import Notebook
from .runs.loading import load
from .ticket.reproducing import repro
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
    "run",
    "triage",
    "verify",
]
