"""The loop with which a script shows a leak, and how to measure it although it may never end."""

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kit.features.scripts.pasted import Script
from kit.inputs.forms import is_written_for_us, names
from kit.inputs.timing_magics import timed_lines
from kit.model.settings import AUTO_LINES
from kit.worker.marking import called_name

# A loop of so many passes is not run to its end, and one that has no end is cut to so many.
MANY_PASSES = 1000
ENDLESS = 10**8

_JUMPS = ast.Break | ast.Continue | ast.Return | ast.Await | ast.Yield | ast.YieldFrom


@dataclass(frozen=True)
class Loop:
    node: ast.For | ast.While
    passes: float

    @property
    def is_endless(self) -> bool:
        return self.passes >= ENDLESS

    def body_lines(self) -> tuple[int, int] | None:
        """Return the body's lines, if calling them again and again does what the loop does.

        Lifted lines get the same variables on each call, which would hide a leak that needs them to change.
        """
        body = self.node.body
        inside = [node for statement in body for node in ast.walk(statement)]
        if body[0].lineno == self.node.lineno or any(isinstance(node, _JUMPS) for node in inside):
            return None
        changing = names(body, ast.Store) | (
            names([self.node.target], ast.Store) if isinstance(self.node, ast.For) else set()
        )
        for statement in body:
            if _inputs(statement) & changing:
                return None
            if not isinstance(statement, ast.AugAssign):
                changing -= names([statement], ast.Store)
        return body[0].lineno, body[-1].end_lineno or 0

    def cut_short(self, source: str) -> str:
        """Return the script with an end to this loop. Every line keeps its number."""
        node = self.node
        part = node.iter if isinstance(node, ast.For) else node.test
        lines = source.encode().split(b"\n")
        first, last = part.lineno - 1, (part.end_lineno or 0) - 1
        before, after = lines[first][: part.col_offset].decode(), lines[last][part.end_col_offset :].decode()
        if isinstance(node, ast.For):
            passes = f"(each for _, each in zip(range({MANY_PASSES}), {ast.unparse(part)}){chr(10) * (last - first)})"
        else:
            before, passes = (
                before.replace("while", "for _kit_pass in ", 1).replace("in  ", "in "),
                f"range({MANY_PASSES})",
            )
        lines[first : last + 1] = [f"{before}{passes}{after}".encode()]
        return b"\n".join(lines).decode()


def sampled(script: Script, can_lift: bool) -> tuple[Script, str]:
    """Return the script, with a note on what is done about its long loop, and the value for `lines`."""
    loop = _long_loop(script.source)
    if loop is None:
        return script, AUTO_LINES
    source, lines = script.source, AUTO_LINES
    which = f"The script's loop on line {loop.node.lineno}"
    if can_lift and (body := loop.body_lines()):
        lines = "{}-{}".format(*body)
        note = f"{which} is not run to its end. Its body, lines {lines}, is called repeatedly in its place."
    elif loop.is_endless:
        source, note = loop.cut_short(source), f"{which} is cut to {MANY_PASSES:,} passes, so that it ends."
    else:
        note = f"{which} runs all of its {loop.passes:,.0f} passes on each call, which may take long."
    return replace(script, source=source, notes=(*script.notes, note)), lines


def _long_loop(source: str) -> Loop | None:
    """Return the loop of many passes that a flat script ends with, or never gets past."""
    tree = ast.parse(source)
    if timed_lines(source) or is_written_for_us(tree):
        return None
    statements = list(_in_order(tree.body, tree, depth=0))
    for place, node in enumerate(statements, 1):
        if isinstance(node, ast.For | ast.While):
            loop = Loop(node, _passes(node, tree))
            # A long loop with work after it builds the data.
            is_last = all(_is_print(later) for later in statements[place:])
            can_break = any(isinstance(inner, ast.Break | ast.Return) for inner in ast.walk(node))
            if loop.passes >= MANY_PASSES and (is_last or (loop.is_endless and not can_break)):
                return loop
    return None


def _in_order(block: list[ast.stmt], tree: ast.Module, depth: int) -> Iterator[ast.stmt]:
    """Yield the statements that run, going into the main guard, `with`, `try` and the script's own functions."""
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    for node in block:
        match node:
            case ast.With(body=body) | ast.Try(body=body):
                yield from _in_order(body, tree, depth)
            case ast.If(test=test, body=body) if "__main__" in ast.unparse(test):
                yield from _in_order(body, tree, depth)
            case ast.Expr(value=ast.Call(func=ast.Name(id=name))) if name in functions and depth < 2:
                # Only the first call of a function would be measured.
                is_once = sum(isinstance(node, ast.Name) and node.id == name for node in ast.walk(tree)) == 1
                yield from _in_order(functions[name].body, tree, depth + 1) if is_once else [node]
            case ast.FunctionDef():
                pass
            case _:
                yield node


def _passes(loop: ast.For | ast.While, tree: ast.Module) -> float:
    """Return 0 if the script does not say."""
    if isinstance(loop, ast.While):
        return math.inf if _number(loop.test, tree) else 0
    for call in (node for node in ast.walk(loop.iter) if isinstance(node, ast.Call)):
        if ast.unparse(call.func) in ("count", "itertools.count"):
            return math.inf
        if called_name(call) in ("range", "trange") and len(call.args) in (1, 2):
            *start, stop = (_number(node, tree) for node in call.args)
            return stop - sum(start)
    return 0


def _number(node: ast.expr, tree: ast.Module | None) -> float:
    match node:
        case ast.Constant(value=int(value) | float(value)):
            return min(value, ENDLESS)
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return float(min(_number(left, tree) ** min(_number(right, tree), 30), ENDLESS))
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return min(_number(left, tree) * _number(right, tree), ENDLESS)
        case ast.Call(func=ast.Name(id="int"), args=[value]):
            return _number(value, tree)
        case ast.Name(id=name) if tree:
            given = [
                statement.value
                for statement in ast.walk(tree)
                if isinstance(statement, ast.Assign) and name in names([statement], ast.Store)
            ]
            return _number(given[0], None) if len(given) == 1 else 0
    return 0


def _is_print(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and called_name(node.value) == "print"


def _inputs(statement: ast.stmt) -> set[str]:
    """Return the variables that a statement's work depends on. Counting passes and printing them is no work."""
    match statement:
        case ast.AugAssign(value=ast.Constant()):
            return set()
        case ast.AugAssign(target=target):
            return names([statement], ast.Load) | names([target], ast.Store)
        case ast.If(body=body, orelse=[]) if any(map(_is_print, body)):
            return {name for statement in body for name in _inputs(statement)} - names(body, ast.Store)
        case ast.Expr(value=ast.Call(args=given)) if _is_print(statement):
            return names((node for part in given for node in ast.walk(part) if isinstance(node, ast.Call)), ast.Load)
        case ast.Assign():
            return names([statement], ast.Load) - _own_variables(statement)
    return names([statement], ast.Load) - names([statement], ast.Store)


def _own_variables(statement: ast.stmt) -> set[str]:
    return names((node.target for node in ast.walk(statement) if isinstance(node, ast.comprehension)), ast.Store)
