"""Compare what is installed with what was asked for."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from kit.base.figures import listed
from kit.envs import host, uv
from kit.inputs.sides import exact_version, name_of


def check_install(pins: Mapping[str, str], site: Path) -> None:
    """Raise unless the environment has these pins and nothing else."""
    described = (host.Distribution.at(folder).metadata for folder in site.glob("*.dist-info"))
    installed: dict[str, str] = {canonicalize_name(metadata["Name"]): metadata["Version"] for metadata in described}
    faults = [f"{name} {installed[name]} was not asked for" for name in installed.keys() - pins.keys()]
    for name, pin in pins.items():
        if name not in installed:
            faults.append(f"{name} is missing")
        elif " @ " not in pin and not _is_release(installed[name], pin.rpartition("=")[2]):
            faults.append(f"{name} is {installed[name]}, where {pin} was asked for")
    if faults:
        raise uv.InstallError(f"The install is not what was asked for: {listed(sorted(faults), 6)}")


def _is_release(installed: str, pinned: str) -> bool:
    """Some wheels have their build's label in the file's name or in the metadata, but not in both."""
    one, other = Version(installed), Version(pinned)
    return one == other if one.local and other.local else Version(one.public) == Version(other.public)


def departures(asked: Iterable[Requirement], packages: Mapping[str, str]) -> list[str]:
    """Describe each package that is installed as another release or build than was asked for."""
    departed = []
    for wanted in asked:
        version, pinned = packages.get(name_of(wanted)), exact_version(wanted)
        if version and not wanted.marker:
            is_other_build = pinned and "+" in version and "+" not in pinned
            if is_other_build or not wanted.specifier.contains(version, prereleases=True):
                departed.append(f"{wanted.name} {version} in place of {wanted.name}{wanted.specifier}")
    return list(dict.fromkeys(departed))
