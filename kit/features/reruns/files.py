"""The workload's files, as a report carries them."""

import os
from pathlib import Path, PurePosixPath

from kit.base.figures import listed
from kit.features.reruns.pinning import NotCarriedError
from kit.inputs import replacing, workloads
from kit.model.workload import Workload
from kit.worker.messages import Outline

# What a report has in place of the reporter's cache.
IN_CACHE = "<cache>/"


def restored(workload: Workload, folder: Path | None) -> Workload:
    """Return the workload with no path of the reporter's. What the report leaves out is read from `folder`."""
    names = [workload.name, *workload.neighbours, *workload.local_files, *(file.name for file in workload.attached)]
    for name in names:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts or not name.isprintable():
            raise ValueError(f"the file name {name!r} leads outside its folder")
    attached = {file.name: file.text for file in workload.attached}
    texts = (text for source in (workload.source, *workload.neighbours.values()) for text in replacing.texts_in(source))
    cached = [os.path.basename(text) for text in texts if text.startswith(IN_CACHE)]
    left_out = [name for name in workload.local_files if name not in attached]
    if missing := [name for name in (*left_out, *cached) if not (folder and os.path.isfile(folder / name))]:
        raise NotCarriedError(f"{workload.name} needs the local file{'s' * (len(missing) > 1)} {listed(missing, 12)}.")
    neighbours = workload.neighbours | {name: attached[name] for name in workload.local_files if name in attached}
    neighbours |= {name: workloads.read_source(folder / name) for name in left_out if folder}
    outline = Outline(most_marks=0, finds_steps=True) if workload.command else None
    whole = workload.model_copy(update={"neighbours": neighbours, "local_files": {}, "outline": outline})
    return workloads.withholding(whole, folder, left_out) if folder else whole


def texts_of(workload: Workload) -> dict[str, str]:
    own = {name: text for name, text in workload.neighbours.items() if name not in workload.runners}
    return {file.name: file.text for file in workload.attached} | own | {workload.name: workload.source}


def unpacked(workload: Workload, home: Path) -> Workload:
    """Return the workload as it is once `texts_of` it lie in `home`."""
    attached = tuple(file.model_copy(update={"path": str(home / file.name)}) for file in workload.attached)
    path = None if workload.path is None else str(home if workload.root else home / workload.name)
    return workload.model_copy(update={"path": path, "root": workload.root and str(home), "attached": attached})
