"""What to try when a side fails in its environment."""

import contextlib
import os
import re
from pathlib import Path

from packaging.version import Version

from kit.base.errors import KitError
from kit.base.figures import listed
from kit.envs import needs
from kit.envs.indexes import Indexes
from kit.envs.prepared import Prepared, Project
from kit.envs.releases import releases
from kit.inputs.replacing import hub_ids, texts_in
from kit.model.comparison import Failure
from kit.model.frontend import format_option
from kit.model.plan import Step
from kit.model.settings import NEW_FOLDER
from kit.pipeline.environments import Environments


def advise(failure: Failure, step: Step, environments: Environments) -> str:
    side = environments.prepare(step)[failure.side] if failure.side else None
    if side and side.project and (advice := _holding(failure, side.project)):
        return advice
    if failure.needs_gpu and step.settings.device == "simulated":
        return "The simulated device has no stand-in for that call, so this needs a real GPU."
    if failure.needs_gpu:
        return f"To count its work without a GPU, add {format_option('device', 'simulated')}."
    if failure.lacks and step.workload.form != "suite" and (advice := _replacing(failure, step)):
        return advice
    if side is None or side.record.kind != "built" or failure.kind not in ("error", "crash"):
        return ""
    if (missing := failure.missing_module or "") in step.workload.modules():
        return about_missing(list(dict.fromkeys([missing, *needs.missing(step.workload, [side])])))
    if (day := release_day(failure, step, environments)) is None:
        return ""
    keep = (
        f" Add {format_option('borrow', ['torch'])} to keep the host's torch."
        if "torch" in side.record.borrowed
        else ""
    )
    dated = format_option("as_of", day)
    return f"Old code can break on today's dependencies. Try {dated}, when the newer side came out.{keep}"


def simulation_helps(failure: Failure, step: Step) -> bool:
    """Say whether a side lacks a GPU, or a model whose config may be enough."""
    lacks_model = failure.lacks and "from_pretrained" in failure.log and "torch" in step.workload.modules()
    return failure.needs_gpu or (lacks_model and "modeling_utils" in failure.log)


def about_missing(modules: list[str]) -> str:
    known = needs.packages_of(modules)
    wanted = format_option("requirements", [known.get(module, "PACKAGE") for module in modules])
    unknown = [module for module in modules if module not in known]
    caution = f" Look up which package gives {listed(unknown, 12)}: it need not have that name." if unknown else ""
    caution += " If it is your own, give its folder, as in ./project, and not its name." if unknown else ""
    return f"No side has {listed(modules, 12)}. Add {wanted}.{caution}"


def _holding(failure: Failure, project: Project) -> str:
    """Name a file or a module that the error is about, if the working tree has it and the commit does not."""
    module = (failure.missing_module or "").replace(".", "/")
    quoted = re.findall(r"'([^']+)'", failure.cause.replace(f"{project.root}{os.sep}", "")) if failure.lacks else []
    folders = [Path(), *(path.relative_to(project.root) for path in project.import_path[:-1])]
    names = [*quoted, *(folder / f"{module}{end}" for folder in folders for end in (".py", "") if module)]
    for name in names:
        if os.path.exists(project.repository / name) and not os.path.exists(project.root / name):
            hold = format_option("hold", [os.path.relpath(project.repository / name)])
            return f"That commit has no {name}. To give every side the working tree's, add {hold}."
    return ""


def _replacing(failure: Failure, step: Step) -> str:
    """Name the string that the error is about, and with it any other hub id, so that one more run is enough."""
    source = step.workload.source
    said = [text for text in texts_in(source) if len(text) > 3 and text in failure.cause]
    wanted = [max(said, key=len)] if said else [text for text in hub_ids(source) if text in failure.log][:1]
    if not wanted:
        return ""
    if step.settings.cwd == NEW_FOLDER and os.path.exists(wanted[0]):
        swap = format_option("replace", [f"{wanted[0]}={wanted[0]}"])
        return f"The script runs in a new, empty folder. To let it use your {wanted[0]}, add {swap}."
    others = [text for text in hub_ids(source) if text not in wanted]
    also = f" The script also names {listed(others)}." if others else ""
    swap = format_option("replace", [f"{wanted[0]}=PATH"])
    if step.settings.device == "simulated":
        return f"{wanted[0]} cannot be fetched. Put its config.json in a folder, and give that with {swap}.{also}"
    return f"{wanted[0]} is not available here. Put a copy or a stand-in in its place with {swap}.{also}"


def release_day(failure: Failure, step: Step, environments: Environments) -> str | None:
    """Return the day of the newer side's release, if the packages of that day may mend the failure."""
    prepared = environments.prepare(step)
    is_inside = failure.kind == "crash" or (failure.kind == "error" and failure.in_library)
    if (
        step.settings.as_of
        or failure.needs_gpu
        or not is_inside
        or any(side.record.kind != "built" for side in prepared.values())
    ):
        return None
    try:
        sources = environments.indexes(step)
    except KitError:
        return None
    return max((date for side in prepared.values() for date in _release_dates(side, sources)), default=None)


def _release_dates(side: Prepared, sources: Indexes) -> list[str]:
    dates = []
    for name in set(side.record.named) - side.record.sources.keys():
        with contextlib.suppress(KitError):
            wanted = Version(side.record.packages[name])
            dates += [r.date for r in releases(name, sources) if r.version == wanted and r.date]
    return dates
