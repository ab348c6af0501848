"""Name a side's source file from its package or its project, and not by where it lies on this machine."""

import os
import re
from pathlib import Path

_LIBRARY = re.compile(r"(.*/(?:site|dist)-packages|.*/lib/python3\.\d+t?)/(.*)")


def split_source_path(path: str, project: Path | None) -> tuple[Path, str]:
    """Return the folder that the file is named from, and its name there."""
    if match := _LIBRARY.fullmatch(path):
        return Path(match[1]), match[2]
    if project and (file := Path(os.path.normpath(path))).is_relative_to(project):
        return project, file.relative_to(project).as_posix()
    root = Path(path).parent
    while root != root.parent and (root / "__init__.py").exists():
        root = root.parent
    return root, Path(path).relative_to(root).as_posix()
