"""Tell which form a workload file has, from its syntax alone."""

import ast
from collections.abc import Iterable
from typing import Literal

from kit.base.errors import InputError
from kit.model.workload import top_level_function

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


def form_of(tree: ast.Module) -> Literal["setup", "work", "script"]:
    for node in tree.body:
        if isinstance(node, ast.AsyncFunctionDef) and node.name in ("work", "setup") and not _calls([tree], node.name):
            raise InputError(f"{node.name} is async. Make it a plain def that calls asyncio.run().")
    setup, has_work = top_level_function(tree, "setup"), _has_work(tree)
    if setup and _is_ours(setup, tree, has_work):
        return "setup"
    if has_work:
        return "work"
    # With nothing else to run, a `setup` that forgot its `return` is a mistake to report, not a script to time.
    body = tree.body[1:] if ast.get_docstring(tree) else tree.body
    has_function = any(isinstance(node, ast.FunctionDef) for node in body)
    only_definitions = has_function and all(isinstance(node, _DEFINITIONS) for node in body)
    if only_definitions and not setup:
        raise InputError("The workload only defines things. Name the function to time work, with no arguments.")
    return "setup" if only_definitions else "script"


def is_written_for_us(tree: ast.Module) -> bool:
    """Say whether it has `work`, or a `setup` that returns the function to time."""
    setup, has_work = top_level_function(tree, "setup"), _has_work(tree)
    return has_work or (setup is not None and _is_ours(setup, tree, has_work))


def _has_work(tree: ast.Module) -> bool:
    if any(isinstance(node, ast.Assign) and "work" in map(ast.unparse, node.targets) for node in tree.body):
        return True
    work = top_level_function(tree, "work")
    if work is None or len(work.args.args) != len(work.args.defaults):
        return False
    # The main guard is not run before `work()`, so what only it makes would be missing.
    guarded, rest = split_at_guard(tree)
    return not (names(guarded, ast.Store) - names(rest, ast.Store)) & names([work], ast.Load)


def _is_ours(setup: ast.FunctionDef, tree: ast.Module, has_work: bool) -> bool:
    """Scripts often have a helper of this name, such as the `setup(rank, world_size)` of DDP examples."""
    guarded, rest = split_at_guard(tree)
    if _calls(rest, "setup"):
        return False
    returned = [node.value for node in ast.walk(setup) if isinstance(node, ast.Return) and node.value]
    if has_work or not _calls(guarded, "setup"):
        return has_work or bool(returned)
    inner = {node.name for node in ast.walk(setup) if isinstance(node, ast.FunctionDef)}
    is_function = any(isinstance(value, ast.Lambda) or ast.unparse(value) in inner for value in returned)
    return is_function or _result_is_called(guarded)


def _result_is_called(statements: list[ast.stmt]) -> bool:
    results = {ast.unparse(call) for call in _calls(statements, "setup")}
    assignments = [node for top in statements for node in ast.walk(top) if isinstance(node, ast.Assign)]
    results |= {ast.unparse(node.targets[0]) for node in assignments if ast.unparse(node.value) in results}
    return any(_calls(statements, result) for result in results)


def split_at_guard(tree: ast.Module) -> tuple[list[ast.stmt], list[ast.stmt]]:
    guarded: list[ast.stmt] = [n for n in tree.body if isinstance(n, ast.If) and "__main__" in ast.unparse(n.test)]
    return guarded, [node for node in tree.body if node not in guarded]


def _calls(nodes: Iterable[ast.AST], name: str) -> list[ast.Call]:
    calls = (node for top in nodes for node in ast.walk(top) if isinstance(node, ast.Call))
    return [node for node in calls if ast.unparse(node.func) == name]


def names(nodes: Iterable[ast.AST], use: type[ast.expr_context]) -> set[str]:
    every = (node for top in nodes for node in ast.walk(top) if isinstance(node, ast.Name))
    return {node.id for node in every if isinstance(node.ctx, use)}
