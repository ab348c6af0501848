"""Which of a kernel's names a piece of code reads, and which it sets."""

import ast
import symtable
import textwrap
from collections.abc import Iterable

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCOPES = (*_DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# The fields that are evaluated before their siblings, and those that may not be evaluated at all.
_FIRST = ("value", "iter")
_BRANCHES = ("body", "orelse", "handlers", "cases")


class Names:
    """`inputs` may be read before the code has set them. `needed` are those of them that it cannot have set by then."""

    def __init__(self, source: str) -> None:
        self.inputs: dict[str, None] = {}
        self.needed: set[str] = set()
        self.assigned: set[str] = set()
        self._read_later: set[str] = set()
        certain: set[str] = set()
        for statement in ast.parse(source).body:
            self._visit(statement, certain)
        self.needed |= self._read_later - self.assigned

    def _visit(self, node: ast.AST, certain: set[str]) -> None:
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            self._read([node.target.id], certain)
        if isinstance(node, _SCOPES):
            self._read(_globals_in(node), certain, is_later=isinstance(node, (*_DEFINITIONS, ast.Lambda)))
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            self._read([node.id], certain)
        elif name := _bound_by(node):
            certain.add(name)
            self.assigned.add(name)
        if isinstance(node, _SCOPES):
            return
        for field, value in sorted(ast.iter_fields(node), key=lambda entry: entry[0] not in _FIRST):
            own = set(certain) if field in _BRANCHES and not isinstance(node, ast.With) else certain
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    self._visit(child, own)

    def _read(self, names: Iterable[str], certain: set[str], is_later: bool = False) -> None:
        unset = sorted(set(names) - certain)
        self.inputs |= dict.fromkeys(unset)
        (self._read_later if is_later else self.needed).update(set(unset) - self.assigned)


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.alias):
        return (node.asname or node.name).partition(".")[0]
    if isinstance(node, (*_DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
        return node.name
    return node.id if isinstance(node, ast.Name) else None


def _globals_in(node: ast.AST) -> set[str]:
    """Inside a function, Python's own symbol table tells a global from a parameter or a local of the same name."""
    wrapped = f"async def _():\n{textwrap.indent(ast.unparse(node), ' ')}"
    tables, found = symtable.symtable(wrapped, "cell", "exec").get_children(), set()
    while tables:
        table = tables.pop()
        tables += table.get_children()
        found |= {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
    return found
