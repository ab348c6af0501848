"""Find where a script reads a clock, and which of its values come from one."""

import ast
import re
from collections.abc import Iterable
from typing import NamedTuple

from kit.worker.marking import called_name

_TIME = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_CLOCKS = {*_TIME, *(f"{name}_ns" for name in _TIME), "default_timer", "clock_gettime", "now", "utcnow"}
_EVENTS = {"record", "elapsed_time"}
_TIMERS = {"timeit", "blocked_autorange", "adaptive_autorange", "autorange"}
# Besides the clock, these differ between the sides with no change in the results.
# They are whole words of a name, so that `profit` and `conversion` are results.
_INCIDENTAL = re.compile(
    r"__(file|path)__|(^|_)(versions?|get(size|pid|rusage)\w*|executable|memory|(max)?rss|tracemalloc|psutil|gc"
    r"|c?prof(iler?)?|pstats|mk.temp)(_|$)"
)

Function = ast.FunctionDef | ast.AsyncFunctionDef


def identifiers(nodes: Iterable[ast.AST]) -> set[str]:
    return {_identifier(node) for top in nodes for node in ast.walk(top)} - {""}


def _identifier(node: ast.AST) -> str:
    match node:
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(name)), *_]):
            return name
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _aliases(tree: ast.Module, names: set[str]) -> set[str]:
    """Add the names that stand for these, as after `from time import time as now` or `tick = time.time`."""
    aliases = set(names)
    for node in ast.walk(tree):
        match node:
            case ast.alias(name=name, asname=str(alias)) if name in aliases:
                aliases.add(alias)
            case ast.Assign(targets=targets, value=ast.Name(id=name) | ast.Attribute(attr=name)) if name in aliases:
                aliases |= identifiers(targets) - {"self"}
            case ast.arguments(args=arguments, defaults=defaults):
                given = zip(reversed(arguments), reversed(defaults), strict=False)
                aliases |= {argument.arg for argument, default in given if identifiers([default]) & names}
    return aliases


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


def subtracted_lines(tree: ast.Module) -> set[int]:
    """Return the lines whose clock readings may come to be subtracted from each other. Any other is only data."""
    flows = _flows(tree)
    timings = _spread(clock_names(tree), [(flow.sources, flow.targets) for flow in flows])
    nodes: list[ast.AST] = []
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(left=a, op=ast.Sub(), right=b) | ast.AugAssign(target=a, op=ast.Sub(), value=b):
                nodes += [node] if identifiers([a]) & timings and identifiers([b]) & timings else []
    wanted = _spread(
        identifiers(nodes) & timings - _CLOCKS, [(flow.targets, flow.sources & timings - _CLOCKS) for flow in flows]
    )
    nodes += [flow.node for flow in flows if flow.targets & wanted]
    return {line for node in nodes for line in range(node.lineno, node.end_lineno + 1)}  # type: ignore[attr-defined]


def times_itself(tree: ast.Module) -> bool:
    return bool(timer_names(tree) or subtracted_lines(tree)) or "elapsed_time" in clock_names(tree)


def incidental_names(tree: ast.Module) -> set[str]:
    """Return the names whose values may be timings, versions or the like, by following assignments and calls."""
    words = {name: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in identifiers([tree])}
    incidental = clock_names(tree) | timer_names(tree) | {name for name in words if _INCIDENTAL.search(words[name])}
    return _spread(incidental, [(flow.sources, flow.targets) for flow in _flows(tree, by_position=True)])


def _spread(names: set[str], steps: list[tuple[set[str], set[str]]]) -> set[str]:
    while more := {name for sources, targets in steps if sources & names for name in targets} - names:
        names = names | more
    return names


class _Flow(NamedTuple):
    sources: set[str]
    targets: set[str]
    node: ast.AST


def _returned_items(call: ast.expr, count: int, functions: dict[str, Function]) -> list[list[ast.expr]]:
    """Return what may stand in each position of a tuple, as in `result, seconds = timed(f)`, if that is plain."""
    function = functions.get(called_name(call)) if isinstance(call, ast.Call) else None
    values = [node.value for node in ast.walk(function) if isinstance(node, ast.Return)] if function else [call]
    tuples = [value.elts for value in values if isinstance(value, ast.Tuple) and len(value.elts) == count]
    return [list(items) for items in zip(*tuples, strict=True)] if len(tuples) == len(values) else []


def _flows(tree: ast.Module, by_position: bool = False) -> list[_Flow]:
    functions = {node.name: node for node in ast.walk(tree) if isinstance(node, Function)}
    found = []
    for node in ast.walk(tree):
        flows = []
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=parts)], value=value) if by_position and (
                items := _returned_items(value, len(parts), functions)
            ):
                flows += [(identifiers(a), identifiers([b]) - {"self"}) for a, b in zip(items, parts, strict=True)]
            case ast.Assign(targets=targets, value=value):
                flows.append((identifiers([value]), identifiers(targets) - {"self"}))
            case ast.AugAssign(target=target, value=value) | ast.NamedExpr(target=target, value=value):
                flows.append((identifiers([value]), identifiers([target]) - {"self"}))
            case ast.AnnAssign(target=target, value=ast.expr() as value) | ast.For(target=target, iter=value):
                flows.append((identifiers([value]), identifiers([target]) - {"self"}))
            case ast.withitem(context_expr=value, optional_vars=ast.expr() as target):
                flows.append((identifiers([value]), identifiers([target])))
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                returns = (inner for inner in ast.walk(node) if isinstance(inner, ast.Return | ast.Yield))
                flows.append((identifiers(returns), {name}))
            case ast.Call(func=ast.Attribute(value=owner, attr="append" | "extend" | "add" | "update"), args=given):
                flows.append((identifiers(given), identifiers([owner]) - {"self"}))
            case ast.Call() if function := functions.get(called_name(node)):
                parameters = {argument.arg for argument in ast.walk(function.args) if isinstance(argument, ast.arg)}
                flows.append((identifiers([*node.args, *node.keywords]), parameters - {"self"}))
        found += [_Flow(*flow, node) for flow in flows]
    return found
