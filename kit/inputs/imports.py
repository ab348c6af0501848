"""What a workload imports, and which of those imports a fork server can run once for all its forks."""

import ast
import builtins
import re
from collections.abc import Collection, Iterator

from kit.model.workload import Workload, modules_of

# Statements that prepare later imports, and do no harm when the fork runs them again.
_PREPARES = re.compile(
    r"os\.environ\[.*\] = |os\.environ\.(setdefault|update|pop)\(|sys\.path\.(insert|append)\("
    r"|warnings\.(filterwarnings|simplefilter)\("
)
_SAFE_NAMES = {"os", "sys", "Path", "pathlib", "warnings", "__file__", *dir(builtins)}


def candidate_modules(source: str, package: str) -> set[str]:
    """Return every dotted name that may be a module which `source`, a file of `package`, imports."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return set()
    modules = {name for node in nodes if isinstance(node, ast.Import) for name in modules_of(node)}
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        above = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
        modules |= {".".join(filter(None, [*above, node.module, alias.name])) for alias in node.names}
    return {name.rsplit(".", depth)[0] for name in modules for depth in range(name.count(".") + 1)}


def needed_modules(workload: Workload) -> set[str]:
    """Return the top-level names that it cannot do without. An import under `try` or `if` may be optional."""
    needed = set()
    for source in (workload.source, *workload.neighbours.values()):
        waiting = list(ast.parse(source).body) if _parses(source) else []
        while waiting:
            node = waiting.pop()
            needed |= {name.partition(".")[0] for name in modules_of(node)}
            is_guard = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
            # A neighbour's functions are a library's, and may never be called.
            is_entered = is_guard or isinstance(node, ast.With | ast.For | ast.FunctionDef | ast.AsyncFunctionDef)
            if is_entered and source is workload.source:
                waiting += node.body  # type: ignore[attr-defined]
    return needed


def _parses(source: str) -> bool:
    try:
        ast.parse(source)
    except SyntaxError:
        return False
    return True


def leading_imports(source: str, function: str | None, avoid: Collection[str]) -> list[tuple[int, str]]:
    """Return the line and text of each statement up to the first real work, or the first module in `avoid`."""
    leading = []
    for node in _opening_statements(ast.parse(source), function):
        text = ast.unparse(node)
        if isinstance(node, ast.Import | ast.ImportFrom):
            if any(name.partition(".")[0] in avoid for name in modules_of(node)):
                break
            leading.append((node.lineno, text))
        elif _PREPARES.match(text) and _is_self_contained(node):
            leading.append((node.lineno, text))
        elif not _is_inert(node):
            break
    # The fork runs these itself, and only an import needs them sooner.
    while leading and not leading[-1][1].startswith(("import", "from")):
        leading.pop()
    return leading


def _opening_statements(tree: ast.Module, function: str | None) -> Iterator[ast.stmt]:
    yield from tree.body
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == function:
            yield from node.body


def _is_self_contained(node: ast.stmt) -> bool:
    return all(child.id in _SAFE_NAMES for child in ast.walk(node) if isinstance(child, ast.Name))


def _is_inert(node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef):
        return not node.decorator_list
    if isinstance(node, ast.Assign) and not all(isinstance(target, ast.Name) for target in node.targets):
        return False
    return isinstance(node, ast.Expr | ast.Assign) and not any(isinstance(n, ast.Call) for n in ast.walk(node))
