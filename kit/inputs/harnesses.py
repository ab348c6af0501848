"""Tell which tool a file was written for, from its syntax alone. Run as a script, such a file would time nothing."""

import ast
import re
from collections.abc import Collection
from typing import Literal

from kit.inputs import clocks
from kit.inputs.forms import names, split_at_guard
from kit.model.workload import modules_of

Harness = Literal["asv", "pytest-benchmark", "tests", "pyperf", "richbench", "google-benchmark"]
Function = ast.FunctionDef | ast.AsyncFunctionDef

_ASV = re.compile(r"(time|timeraw|peakmem|mem|track)_.+|(Time|Timeraw|PeakMem|Mem|Track)[A-Z_].+")
_AS_WORK = "Keep its set-up at the top level, and put the call to time in `def work():`."
ADVICE: dict[Harness, str] = {
    "asv": "is an asv suite. Save it as plain Python in a .py file, and give that to `kit compare`.",
    "pytest-benchmark": "has pytest-benchmark tests. Save them as plain Python in a .py file, and give that to "
    "`kit compare`.",
    "tests": "has tests, but none that uses the `benchmark` fixture, so nothing says what to time. "
    "Write `def test_x(benchmark): benchmark(function, *arguments)`, or put the call to time in `def work():`.",
    "pyperf": f"is a pyperf script, which starts and times its own processes. {_AS_WORK} "
    "`runner.bench_func(name, f, x)` becomes `def work(): return f(x)`, and the Runner goes.",
    "richbench": f"is a richbench file, which sets functions against each other. {_AS_WORK} "
    "For several functions, name each `time_...`, which makes it an asv suite.",
    "google-benchmark": f"is a google_benchmark file, which times itself. {_AS_WORK}",
}


def harness_of(tree: ast.Module, fixtures: Collection[str] = ("benchmark",)) -> Harness | None:
    """`fixtures` are the names by which a test asks for pytest-benchmark's."""
    nodes = list(ast.walk(tree))
    imported = {name.partition(".")[0] for node in nodes for name in modules_of(node)}
    if "pyperf" in imported and "Runner" in clocks.identifiers(tree.body):
        return "pyperf"
    if "google_benchmark" in imported:
        return "google-benchmark"
    if "__benchmarks__" in names(tree.body, ast.Store):
        return "richbench"
    unused = unused_functions(tree)
    if any(asks_for(function, fixtures) for function in unused):
        return "pytest-benchmark"
    if _reports(tree):
        # A script may have a helper with such a name that it does not call.
        return None
    if any(_ASV.fullmatch(function.name) for function in unused):
        return "asv"
    return "tests" if any(re.match("test[_A-Z]", function.name) for function in unused) else None


def may_have_asv_benchmarks(tree: ast.Module) -> bool:
    """A class may inherit them."""
    return any(
        isinstance(node, ast.ClassDef) or (isinstance(node, Function) and _ASV.fullmatch(node.name))
        for node in ast.walk(tree)
    )


def does_nothing(tree: ast.Module) -> bool:
    """Say whether it only prepares data for functions of its own, none of which it runs."""
    definitions = Function | ast.ClassDef
    own = {node.name for node in tree.body if isinstance(node, definitions)}
    rest = [node for node in tree.body[1 if ast.get_docstring(tree) else 0 :] if not isinstance(node, definitions)]
    only_prepares = all(isinstance(node, ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign) for node in rest)
    return only_prepares and bool(unused_functions(tree)) and not own & names(rest, ast.Load)


def unused_functions(tree: ast.Module) -> list[Function]:
    """Return the functions and methods that the file never names."""
    nodes = list(ast.walk(tree))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    # `time_sort.params = ...` only describes the function.
    described = {node.value for node in attributes if isinstance(node.ctx, ast.Store)}
    used = {node.id for node in nodes if isinstance(node, ast.Name) and node not in described}
    used |= {node.attr for node in attributes if node not in described}
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    defined = [*tree.body, *(node for owner in classes for node in owner.body)]
    return [node for node in defined if isinstance(node, Function) and node.name not in used]


def asks_for(function: Function, fixtures: Collection[str]) -> bool:
    """pytest fills only the arguments that have no default."""
    given = function.args
    required = given.args[: len(given.args) - len(given.defaults)]
    required += [arg for arg, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default is None]
    return any(arg.arg in fixtures for arg in required)


def _reports(tree: ast.Module) -> bool:
    """Say whether running the file prints, reads a clock, or starts a function of its own as a program."""
    definitions = Function | ast.ClassDef | ast.Import | ast.ImportFrom
    guarded, rest = split_at_guard(tree)
    run = [node for node in (*rest, *guarded) if not isinstance(node, definitions)]
    own = {node.name for node in tree.body if isinstance(node, Function | ast.ClassDef)}
    statements = [node for node in run if isinstance(node, ast.Expr) or node in guarded]
    reporting = {"print", *clocks.clock_names(tree), *clocks.timer_names(tree)}
    called = [node.func for top in run for node in ast.walk(top) if isinstance(node, ast.Call)]
    return bool(clocks.identifiers(called) & reporting or names(statements, ast.Load) & own)
