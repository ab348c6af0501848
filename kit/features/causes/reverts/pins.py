"""A package that pins another to one release often checks that at import, so swapping the other must undo the check."""

import ast

from kit.envs import host
from kit.envs.prepared import Prepared
from kit.features.causes.reverts.edits import Edit, Editor
from kit.features.causes.reverts.modules import is_constant
from kit.inputs.sides import name_of


def pinned_by(package: str, side: Prepared) -> str:
    """Return the package that the side names and that requires exactly its release of this one, if any does."""
    installed, pin = host.distributions(side.search_path), f"=={side.record.packages.get(package)}"
    for name in sorted(installed.keys() & {*side.record.named}):
        if any(name_of(one) == package and str(one.specifier) == pin for one in host.requires(installed[name])):
            return name
    return ""


def version_constants(package: str, bad: Prepared, editor: Editor) -> list[Edit]:
    """Return the changed constants of the package that pins this one which hold its version."""
    if not (owner := pinned_by(package, bad)):
        return []
    version, edits = bad.record.packages[package], []
    for origin, part in host.parts(host.distributions(bad.search_path)[owner]):
        for path in (path for path in origin.glob("*.py") if version.encode() in path.read_bytes()):
            file = (part / path.name).as_posix()
            definitions = editor.current(file).definitions
            changed = ((edit, definitions[edit.name]) for edit in editor.of_file(file, file))
            edits += [edit for edit, node in changed if is_constant(node) and repr(version) in ast.unparse(node)]
    return edits
