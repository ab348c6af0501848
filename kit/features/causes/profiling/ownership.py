"""Whose a file is, which decides whether its lines may be published."""

import json
import os
from pathlib import Path
from urllib.request import url2pathname

from kit.base import places
from kit.envs import host
from kit.envs.prepared import Prepared
from kit.inputs.attachments import real_path
from kit.model.workload import Workload


def is_public(file: Path, side: Prepared, other: Prepared, workload: Workload) -> bool:
    """Say whether a file is attached, is the workload's, or is its side's code. Only those are shown in a diff."""
    if places.is_installed(file):
        return True
    path, is_packaged = real_path(str(file)), False
    if (project := side.project) and file.is_relative_to(project.root):
        path = real_path(str(project.repository / file.relative_to(project.root)))
        is_packaged = file.suffix == ".py" and project.is_packaged(file)
    if path in map(real_path, workload.not_attached().values()):
        return False
    home = real_path(workload.root or os.path.dirname(workload.path or ""))
    carried = [*(home / name for name in (workload.name, *workload.carried())), *(e.path for e in workload.attached)]
    is_sides = any(path.is_relative_to(folder) for folder in _folders(side) - _folders(other))
    return is_packaged or is_sides or any(path == real_path(str(file)) for file in carried)


def _folders(side: Prepared) -> set[Path]:
    """Return where it imports from. An editable install need not be on the search path."""
    folders = [*side.search_path, *side.variables.get("PYTHONPATH", "").split(os.pathsep)]
    for dist in host.distributions(side.search_path).values():
        origin = json.loads(dist.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            folders.append(url2pathname(origin["url"].removeprefix("file://")))
    return {real_path(folder) for folder in folders if folder}
