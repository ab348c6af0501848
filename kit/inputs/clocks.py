"""Find where a script reads a clock, and which of its values come from one."""

import ast
import re
from collections.abc import Iterable

from kit.worker.marking import called_name

_TIME = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_CLOCKS = {*_TIME, *(f"{name}_ns" for name in _TIME), "default_timer", "clock_gettime", "now", "utcnow"}
_EVENTS = {"record", "elapsed_time"}
_TIMERS = {"timeit", "blocked_autorange", "adaptive_autorange", "autorange"}
# Besides the clock, these differ between the sides with no change in the results.
_INCIDENTAL = re.compile(r"version|__file__|memory|^rss$|rusage|tracemalloc|psutil|getsizeof|getpid|^gc$|prof|mk.temp")

Function = ast.FunctionDef | ast.AsyncFunctionDef


def identifiers(nodes: Iterable[ast.AST]) -> set[str]:
    found = (node for top in nodes for node in ast.walk(top))
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in found} - {""}


def _aliases(tree: ast.Module, names: set[str]) -> set[str]:
    """Add the names that stand for these, as after `from time import time as now` or `tick = time.time`."""
    found = set(names)
    for node in ast.walk(tree):
        match node:
            case ast.alias(name=name, asname=str(alias)) if name in found:
                found.add(alias)
            case ast.Assign(targets=targets, value=ast.Name(id=name) | ast.Attribute(attr=name)) if name in found:
                found |= identifiers(targets) - {"self"}
            case ast.arguments(args=arguments, defaults=defaults):
                given = zip(reversed(arguments), reversed(defaults), strict=False)
                found |= {argument.arg for argument, default in given if identifiers([default]) & names}
    return found


def clock_names(tree: ast.Module) -> set[str]:
    """Return the names that the script calls and that may be clocks. The worker checks what each really is."""
    called = {called_name(node) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return called & (_aliases(tree, _CLOCKS) | (_EVENTS if "elapsed_time" in called else set()))


def timer_names(tree: ast.Module) -> set[str]:
    """Return the names by which the script runs `timeit`, or torch's Timer."""
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module == "timeit"]
    names = {alias.asname or alias.name for node in imports for alias in node.names if alias.name != "default_timer"}
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and called_name(node) != "default_timer"]
    timers = _aliases(tree, _TIMERS) | names
    return {name for call in calls if (name := called_name(call)) and identifiers([call.func]) & timers}


def times_itself(tree: ast.Module) -> bool:
    """One read at the top level, as for a seed, times nothing."""

    def reads(nodes: Iterable[ast.AST]) -> int:
        return sum(isinstance(n, ast.Call) and called_name(n) in clocks for top in nodes for n in ast.walk(top))

    clocks = clock_names(tree)
    repeated = [node for node in ast.walk(tree) if isinstance(node, Function | ast.Lambda | ast.For | ast.While)]
    return bool(timer_names(tree)) or reads([tree]) > 1 or reads(repeated) > 0


def incidental_names(tree: ast.Module) -> set[str]:
    """Return the names whose values may be timings, versions or the like, by following assignments and calls."""
    found = clock_names(tree) | timer_names(tree) | set(filter(_INCIDENTAL.search, identifiers([tree])))
    flows = _flows(tree)
    while spread := {name for sources, targets in flows if sources & found for name in targets} - found:
        found |= spread
    return found


def _flows(tree: ast.Module) -> list[tuple[set[str], set[str]]]:
    functions = {node.name: node for node in ast.walk(tree) if isinstance(node, Function)}
    flows = []
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=targets, value=value):
                flows.append((identifiers([value]), identifiers(targets) - {"self"}))
            case ast.AugAssign(target=target, value=value) | ast.NamedExpr(target=target, value=value):
                flows.append((identifiers([value]), identifiers([target]) - {"self"}))
            case ast.AnnAssign(target=target, value=ast.expr() as value) | ast.For(target=target, iter=value):
                flows.append((identifiers([value]), identifiers([target]) - {"self"}))
            case ast.withitem(context_expr=value, optional_vars=ast.expr() as target):
                flows.append((identifiers([value]), identifiers([target])))
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                returns = (each for each in ast.walk(node) if isinstance(each, ast.Return | ast.Yield))
                flows.append((identifiers(returns), {name}))
            case ast.Call(func=ast.Attribute(value=owner, attr="append" | "extend" | "add" | "update"), args=given):
                flows.append((identifiers(given), identifiers([owner]) - {"self"}))
            case ast.Call() if function := functions.get(called_name(node)):
                parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
                flows.append((identifiers([*node.args, *node.keywords]), parameters - {"self"}))
    return flows
