"""Whose file a function is in, which decides whether its lines may be published."""

import json
import os
from pathlib import Path
from urllib.request import url2pathname

from kit.base import places
from kit.envs import host
from kit.envs.prepared import Prepared
from kit.features.causes.profiling.sources import Function
from kit.inputs.attachments import real_path
from kit.model.workload import Workload


def is_public(function: Function, side: Prepared, other: Prepared, workload: Workload) -> bool:
    """Say whether its file is attached, is the workload's, or belongs to its side. Only those are shown in a diff."""
    file = function.root / function.file
    if places.is_installed(file):
        return True
    path = real_path(str(file))
    if path in map(real_path, workload.not_attached().values()):
        return False
    home = real_path(workload.root or os.path.dirname(workload.path or ""))
    carried = [*(home / name for name in (workload.name, *workload.carried())), *(e.path for e in workload.attached)]
    is_sides = any(path.is_relative_to(folder) for folder in _folders(side) - _folders(other))
    return is_sides or any(path == real_path(str(file)) for file in carried)


def _folders(side: Prepared) -> set[Path]:
    """Return where it imports from. An editable install need not be on the search path."""
    folders = [*side.search_path, *side.variables.get("PYTHONPATH", "").split(os.pathsep)]
    folders += [str(side.project.root)] if side.project else []
    for dist in host.distributions(side.search_path).values():
        origin = json.loads(dist.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            folders.append(url2pathname(origin["url"].removeprefix("file://")))
    return {real_path(folder) for folder in folders if folder}
