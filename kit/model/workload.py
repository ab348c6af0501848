"""A workload: source that any environment can run."""

import ast
from typing import Literal

from pydantic import BaseModel, ConfigDict


class Workload(BaseModel):
    model_config = ConfigDict(frozen=True)

    form: Literal["setup", "work", "lines", "script"]
    name: str
    source: str
    function: str = "setup"
    lines: tuple[int, int] | None = None
    arguments: tuple[str, ...] = ()
    # The file as typed. A notebook's function has none.
    path: str | None = None
    neighbours: dict[str, str] = {}

    def definition(self) -> ast.FunctionDef | None:
        """Return the function that does the set-up, in the forms that have one."""
        try:
            return top_level_function(ast.parse(self.source), self.function) if self.form == "setup" else None
        except SyntaxError:
            # Hiding a secret in stored source can break it.
            return None

    def modules(self) -> set[str]:
        """Return the top-level names that the workload and its neighbours import."""
        sources = (self.source, *self.neighbours.values())
        return {name.partition(".")[0] for source in sources for name in _imported_modules(source)}


def top_level_function(tree: ast.Module, name: str) -> ast.FunctionDef | None:
    found = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == name]
    return found[-1] if found else None


def _imported_modules(source: str) -> set[str]:
    try:
        return {name for node in ast.walk(ast.parse(source)) for name in modules_of(node)}
    except SyntaxError:
        return set()


def modules_of(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module] if isinstance(node, ast.ImportFrom) and node.module and not node.level else []
