"""Check that a worker imported what its side names."""

from pathlib import Path

from packaging.version import InvalidVersion, Version

from kit.envs.checkouts import git
from kit.envs.prepared import Prepared, SideError
from kit.model.comparison import Failure, Imported, Which
from kit.worker.messages import State


def check_imported(which: Which, prepared: Prepared, state: State) -> dict[str, Imported]:
    _check_strays(which, prepared, state)
    imported = {}
    for module, (version, path) in state.imported.items():
        package, site = prepared.modules[module]
        file = Path(path or site / module)
        if not file.is_relative_to(site):
            cause = f"{module} was imported from {file}, not from the side's {package}"
            advice = "Move the workload away from that copy, or stop it from changing sys.path."
            raise SideError(Failure(side=which, kind="mismatch", cause=cause, advice=advice))
        installed = prepared.record.packages[package]
        is_main_module = module.replace("_", "-").lower() == package and package in prepared.record.named
        # A checkout's version says little, and its files have just been checked.
        # Among a whole file's packages, some number their modules in a way of their own.
        is_exempt = package in prepared.record.sources or prepared.record.file or prepared.record.kind != "built"
        if is_main_module and not is_exempt and _differ(version, installed):
            cause = f"{module} says that it is version {version}, and the side is {package} {installed}"
            advice = "If the release mislabels itself, download its wheel and give that file as the side."
            raise SideError(Failure(side=which, kind="mismatch", cause=cause, advice=advice))
        imported[module] = Imported(version=version or installed, file=file.relative_to(site).as_posix())
    return imported


def _check_strays(which: Which, prepared: Prepared, state: State) -> None:
    """A tracked file that comes from the working tree would be the same on both sides, whatever their commits have."""
    if not (prepared.project and state.strays):
        return
    if tracked := git(prepared.project.repository, "ls-files", "--", *state.strays).splitlines():
        cause = f"{tracked[0]} was imported from the working tree, not from {prepared.side.label}"
        advice = "Remove whatever puts the repository's own path on sys.path, such as an absolute path in the code."
        raise SideError(Failure(side=which, kind="mismatch", cause=cause, advice=advice))


def _differ(said: str | None, installed: str) -> bool:
    try:
        return said is not None and Version(Version(said).base_version) != Version(Version(installed).base_version)
    except InvalidVersion:
        return False
