"""Decide from a flat script's syntax what a worker should record while it runs."""

import ast
from collections.abc import Iterator

from kit.features.scripts import results
from kit.inputs import clocks
from kit.inputs.clocks import Function, identifiers
from kit.inputs.forms import names
from kit.inputs.imports import leading_imports
from kit.inputs.timing_magics import timed_lines
from kit.model.workload import Workload
from kit.worker.marking import called_name, find_lines
from kit.worker.messages import Outline
from kit.worker.timekeeping import MAX_PASSES

Loop = ast.For | ast.AsyncFor | ast.comprehension
# Following the clock is no part of any region, but it is of a script that is timed whole.
MAX_MARKS = {"regions": 500_000, "script": 10_000}
_IMPORTS = ast.Import | ast.ImportFrom
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def outline(workload: Workload, step: str | None = None) -> Outline:
    """`step` is the function that the user has named as the step. A script's own clocks then do not count."""
    tree = ast.parse(workload.source)
    incidental = clocks.incidental_names(tree)
    lines = results.lines_of(tree, incidental)
    outline = Outline(
        most_marks=MAX_MARKS[workload.form],
        loops=list(_loops_over_sizes(tree)),
        unrelated_prints=lines.unrelated,
        assignments=[(name, line) for name, line in _assignments(tree.body) if name not in incidental],
        result_lines=lines.results,
        result_names=sorted(results.computed_names(tree)),
        shown=lines.shown,
        neighbour_prints=list(results.lines_of_neighbours(tree, workload.neighbours)),
    )
    if workload.lines:
        holder = next(node for node in tree.body if (node.end_lineno or 0) >= workload.lines[1])
        last = None if isinstance(holder, Function | ast.ClassDef) else holder.end_lineno
        return outline._replace(timed=[(*workload.lines, False)], keeps_values=True, stops_early=True, last_line=last)
    if not step:
        outline = outline._replace(
            clocks=sorted(clocks.clock_names(tree)),
            subtracted_lines=sorted(clocks.subtracted_lines(tree)),
            uses_timeit=bool(clocks.timer_names(tree)),
        )
        if (marked := timed_lines(workload.source)) or clocks.times_itself(tree):
            return outline._replace(timed=marked, keeps_values=True)
    # With no word from the script on what matters, only what it ends with is taken to be its result.
    ending = [(name, line) for name, line in outline.assignments if line >= tree.body[-1].lineno]
    return outline._replace(timed=list(_statements(workload, tree)), assignments=ending, finds_steps=True)


def _statements(workload: Workload, tree: ast.Module) -> Iterator[tuple[int, int, bool]]:
    """The leading imports are timed where the whole script is, or where it does nothing else."""
    last = max((line for line, _ in leading_imports(workload.source, None, ())), default=0)
    opening, rest = [n for n in tree.body if n.lineno <= last], [n for n in tree.body if n.lineno > last]
    imports = [node for node in opening if isinstance(node, _IMPORTS) and getattr(node, "module", "") != "__future__"]
    if imports and (workload.form == "script" or not any(map(_works, rest))):
        yield imports[0].lineno, opening[-1].end_lineno or 0, False
    # Statements that share a line are one region.
    yield from dict.fromkeys((node.lineno, node.end_lineno or 0, False) for node in _leaves(rest, tree))


def _works(node: ast.stmt) -> bool:
    if isinstance(node, Function | ast.ClassDef | _IMPORTS):
        return False
    is_print = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and called_name(node.value) == "print"
    inside = [inner for inner in ast.walk(node) if not (is_print and inner is getattr(node, "value", None))]
    kinds = ast.Call | ast.BinOp | ast.Subscript | ast.Compare | ast.AugAssign | ast.Await | ast.While | Loop
    return any(isinstance(node, kinds) for node in inside)


def _leaves(block: list[ast.stmt], tree: ast.Module) -> Iterator[ast.stmt]:
    """Go into the main guard, a `main()` that is called once, and a loop over a few sizes."""
    for node in block:
        is_guard = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
        is_sizes = isinstance(node, ast.For) and _is_written_out(node.iter, tree) and _runs_over_sizes(node, node, tree)
        if (is_guard or is_sizes) and node.body[0].lineno > node.lineno:  # type: ignore[attr-defined]
            yield from _leaves(node.body, tree)  # type: ignore[attr-defined]
        elif main := _main_called_by(node, tree):
            yield from _leaves(main.body, tree)
        elif not (isinstance(node, Function) or isinstance(getattr(node, "value", None), ast.Constant)):
            yield node


def _main_called_by(node: ast.stmt, tree: ast.Module) -> Function | None:
    main = next(
        (statement for statement in tree.body if isinstance(statement, Function) and statement.name == "main"), None
    )
    calls_it = isinstance(node, ast.Expr) and "main" in names([node], ast.Load)
    return main if main and calls_it and len(_uses(tree, "main")) == 1 and node not in ast.walk(main) else None


def _uses(tree: ast.AST, name: str) -> list[ast.AST]:
    nodes = (node for node in ast.walk(tree) if isinstance(getattr(node, "ctx", None), ast.Load))
    return [node for node in nodes if name in (getattr(node, "id", None), getattr(node, "attr", None))]


def _is_written_out(values: ast.expr, tree: ast.Module) -> bool:
    if isinstance(values, ast.Name):
        given = [n.value for n in ast.walk(tree) if isinstance(n, ast.Assign) and values.id in identifiers(n.targets)]
        values = given[0] if len(given) == 1 else values
    return isinstance(values, ast.List | ast.Tuple) and len(values.elts) <= MAX_PASSES


def _variables(loop: Loop) -> list[str]:
    is_counted = isinstance(loop.iter, ast.Call) and called_name(loop.iter) == "enumerate"
    target = loop.target.elts[-1] if is_counted and isinstance(loop.target, ast.Tuple) else loop.target
    return [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]


def _runs_over_sizes(loop: Loop, whole: ast.AST, tree: ast.Module) -> bool:
    """A loop is of plain repeats if it only counts, or if its variable is only printed or picks a part of the data."""
    variables = set(_variables(loop))
    printed = [node for node in ast.walk(whole) if isinstance(node, ast.Call) and called_name(node) == "print"]
    shown = {id(node) for call in printed for node in ast.walk(call)}
    works_in_print = any(isinstance(node, ast.Call) and node not in printed for p in printed for node in ast.walk(p))
    uses = [use for name in variables for use in _uses(whole, name) if id(use) not in shown or works_in_print]
    ranges = [n for n in ast.walk(loop.iter) if isinstance(n, ast.Call) and called_name(n) in ("range", "trange")]
    if not ranges or isinstance(loop.iter, _COMPREHENSIONS) or "product" in identifiers([loop.iter]):
        return bool(uses)
    powers = [n.right for n in ast.walk(whole) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Pow | ast.LShift)]
    slices = [node.slice for node in ast.walk(whole) if isinstance(node, ast.Subscript)]
    has_step = len(ranges[0].args) == 3 and not variables & identifiers(slices)
    return bool(uses) and (has_step or bool(variables & identifiers(powers)))


def _loops_over_sizes(tree: ast.Module) -> Iterator[tuple[int, int, list[str], bool]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.For | ast.AsyncFor | _COMPREHENSIONS):
            loops: list[Loop] = [*node.generators] if isinstance(node, _COMPREHENSIONS) else [node]
            for loop in (loop for loop in loops if _runs_over_sizes(loop, node, tree)):
                yield node.lineno, node.end_lineno or 0, _variables(loop), _is_written_out(loop.iter, tree)


def _assignments(block: list[ast.stmt]) -> Iterator[tuple[str, int]]:
    """Yield the script's global variables, with each line that sets one or adds to it."""
    for node in block:
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            yield from ((name, node.lineno) for name in sorted(names([node], ast.Store) | results.filled(node)))
        elif isinstance(node, ast.Expr):
            yield from ((name, node.lineno) for name in results.filled(node))
        elif not isinstance(node, Function | ast.ClassDef):
            yield from _assignments([child for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt)])


def awaits(tree: ast.Module, first: int, last: int) -> bool:
    kinds = ast.Await | ast.AsyncFor | ast.AsyncWith | ast.Yield | ast.YieldFrom
    return any(isinstance(node, kinds) for node in _nodes_on(tree, first, last))


def is_repeatable(tree: ast.Module, first: int, last: int) -> bool:
    """Say whether these lines can be lifted out of the script and called again and again."""
    nodes = _nodes_on(tree, first, last)
    # A finished import does nothing when it is repeated.
    has_import = any(isinstance(node, _IMPORTS) for node in nodes)
    return not (awaits(tree, first, last) or has_import or _is_reached_again(tree, nodes[0], depth=0))


def _nodes_on(tree: ast.Module, first: int, last: int) -> list[ast.AST]:
    """Return every node of the statements on these lines, beginning with the first statement itself."""
    place = find_lines(tree, first, last)
    assert place is not None
    block, start, stop = place
    return [node for statement in block[start:stop] for node in ast.walk(statement)]


def _is_reached_again(tree: ast.Module, node: ast.AST, depth: int) -> bool:
    for outer in (ancestor for ancestor in ast.walk(tree) if ancestor is not node and node in ast.walk(ancestor)):
        if isinstance(outer, ast.For | ast.AsyncFor | ast.While | ast.Lambda | _COMPREHENSIONS):
            return True
        if isinstance(outer, Function):
            uses = _uses(tree, outer.name)
            # A method such as `forward` is called by code that cannot be seen here.
            is_called = any(isinstance(node, ast.Call) and node.func in uses for node in ast.walk(tree))
            if len(uses) != 1 or not is_called or depth > 5 or _is_reached_again(tree, uses[0], depth + 1):
                return True
    return False
