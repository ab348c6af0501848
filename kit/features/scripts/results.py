"""Tell from a script's syntax which prints and variables hold results, and which only timings or progress."""

import ast
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kit.inputs import clocks
from kit.inputs.clocks import Function, identifiers
from kit.worker.marking import called_name
from kit.worker.printing import printed_parts

# However it was computed, these say only how much data there is, or how the script was started.
_SIZES = {"len", "range", "trange", "shape", "size", "numel", "ndim", "nbytes", "height", "num_rows"}
_SETTINGS = {"os", "sys", "Path", "pathlib", "tempfile", "parse_args", "device"}
# These compute nothing that their arguments do not say.
_CONVERSIONS = {"str", "repr", "int", "float", "bool", "round", "min", "max", "list", "format", "tqdm"}
_PRINTS = {"print", "pprint", "write", "debug", "info", "warning", "error"}
_FILLS = {"append", "extend", "add", "update", "insert", "sort"}


class Lines(NamedTuple):
    unrelated: list[int]
    results: list[int]
    # The results on unrelated lines, each as its line and its source.
    shown: list[tuple[int, str]]


def lines_of(tree: ast.Module, incidental: set[str], computed: set[str] | None = None) -> Lines:
    """Sort every call that stands as a statement, since any of them may print. The rest report progress."""
    computed = computed_names(tree) if computed is None else computed
    unrelated: set[int] = set()
    results: set[int] = set()
    shown = []
    tests = [node for node in ast.walk(tree) if isinstance(node, ast.If | ast.While)]
    by_chance = {id(inner) for node in tests if identifiers([node.test]) & incidental for inner in ast.walk(node)}
    for node, call in _calls(tree):
        lines = range(call.lineno, (call.end_lineno or 0) + 1)
        parts = [*printed_parts(call), *(argument for argument in call.args if isinstance(argument, ast.Starred))]
        nodes = [part for part in parts if _is_computed(part, computed) and not identifiers([part]) & incidental]
        if identifiers(call.args if called_name(call) in _PRINTS else [call]) & incidental:
            unrelated.update(lines)
            shown += [(node.lineno, ast.unparse(part)) for part in nodes if called_name(call) in _PRINTS]
        elif nodes:
            results.update(lines)
        elif id(node) in by_chance:
            unrelated.update(lines)
    return Lines(sorted(unrelated), sorted(results), shown)


def _calls(tree: ast.Module) -> Iterator[tuple[ast.expr | ast.Expr, ast.Call]]:
    statements = {id(node.value): node for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and (id(node) in statements or called_name(node) in ("print", "write")):
            yield statements.get(id(node), node), node


def lines_of_neighbours(script: ast.Module, sources: Mapping[str, str]) -> Iterator[tuple[str, list[int], list[int]]]:
    """Each is read together with the script, which may pass it a timing."""
    for name, source in sources.items():
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError):
            continue
        if identifiers([tree]) & _PRINTS:
            both = ast.Module([*script.body, *tree.body], [])
            lines = lines_of(tree, clocks.incidental_names(both), computed_names(both))
            yield name, lines.unrelated, lines.results


def filled(statement: ast.stmt) -> set[str]:
    """Return the variable that a statement changes in place, as in `rows.append(row)` or `table[key] = row`."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method))) if method in _FILLS:
            return {name}
        case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name))]):
            return {name}
        case ast.AugAssign(target=ast.Subscript(value=ast.Name(id=name))):
            return {name}
    return set()


def computed_names(tree: ast.Module) -> set[str]:
    """Return the names that may hold a result: more than a constant, a setting, a size or a count of passes."""
    bindings = list(_bindings(tree))
    computed: set[str] = set()
    while more := {n for names, value in bindings if names - computed and _is_computed(value, computed) for n in names}:
        computed |= more
    return computed


def _bindings(tree: ast.Module) -> Iterator[tuple[set[str], ast.AST]]:
    functions = {node.name: node for node in ast.walk(tree) if isinstance(node, Function)}
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=targets, value=value):
                yield {name for target in targets for name in _bound(target)}, value
            case ast.AugAssign() | ast.NamedExpr() | ast.AnnAssign() if node.value:
                yield _bound(node.target), node.value
            case ast.For() if all(map(_only_prints, node.body)):
                # A loop that does anything else runs over the inputs of the work, and names them as it goes.
                yield _bound(node.target), node.iter
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _FILLS:
                yield from ((_bound(owner), argument) for argument in node.args)
            case ast.Call() if function := functions.get(called_name(node)):
                parameters = [argument.arg for argument in function.args.args if argument.arg != "self"]
                rest = [function.args.vararg.arg] * len(node.args) if function.args.vararg else []
                yield from (({name}, value) for name, value in zip(parameters + rest, node.args, strict=False))
                yield from (({keyword.arg}, keyword.value) for keyword in node.keywords if keyword.arg)


def _bound(target: ast.expr) -> set[str]:
    match target:
        case ast.Subscript(value=inner) | ast.Starred(value=inner):
            return _bound(inner)
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            return {name for part in parts for name in _bound(part)}
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return {name}
    return set()


def _only_prints(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and called_name(node.value) in _PRINTS


def _dotted(node: ast.expr) -> set[str]:
    """Return the names along `a.b().c`, without those in its arguments."""
    match node:
        case ast.Attribute(value=owner, attr=name):
            return {name} | _dotted(owner)
        case ast.Call(func=function):
            return _dotted(function)
    return {node.id} if isinstance(node, ast.Name) else set()


def _is_computed(node: ast.AST, computed: set[str]) -> bool:
    match node:
        case ast.Name(id=name):
            return name in computed
        case ast.Attribute(value=owner, attr=name):
            return name not in _SIZES | _SETTINGS and (name in computed or _is_computed(owner, computed))
        case ast.Call(func=function) if called_name(node) in _SIZES or _dotted(function) & _SETTINGS:
            return False
        case ast.Call(func=ast.Name(id=name)) if name not in _CONVERSIONS:
            return True
        case ast.Call(func=ast.Attribute(value=owner)) if not isinstance(owner, ast.Constant):
            return True
        case ast.BinOp(left=left, op=ast.Mult(), right=right) if identifiers([left]) & identifiers([right]):
            # Progress is a count, shifted or scaled. Its square is not.
            return True
    return any(_is_computed(child, computed) for child in ast.iter_child_nodes(node))
