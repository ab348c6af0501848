"""Read an asv suite, and what its asv.conf.json says that it needs."""

import importlib.metadata
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError
from kit.base.figures import listed
from kit.base.files import read_text
from kit.inputs.harnesses import harness_of
from kit.inputs.selection import worth_reading
from kit.inputs.suites import files
from kit.model.front import spell
from kit.model.workload import Workload

CONFIGS = ("asv.conf.json", "asv.conf.jsonc")
MAX_CONFIG = 1 << 20


@dataclass(frozen=True)
class Config:
    folder: Path
    requirements: list[str]
    notes: list[str]


def read_config(file: Path) -> Config:
    text = read_text(file, MAX_CONFIG)
    try:
        data = json5.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not JSON: {str(error).replace('<string>:', 'line ')}.") from None
    if not isinstance(data, dict):
        raise InputError(f"{file} is not a configuration of asv, which is one JSON object.")
    folder, matrix = data.get("benchmark_dir") or "benchmarks", data.get("matrix") or {}
    if not isinstance(folder, str) or not isinstance(matrix, dict) or not isinstance(matrix.get("req", {}), dict):
        raise InputError(f"{file}: benchmark_dir must be a path, and matrix must map packages to their versions.")
    is_conda = data.get("environment_type") in ("conda", "mamba", "rattler")
    return Config((file.parent / folder).resolve(), *_needs(matrix, is_conda, file))


def _needs(matrix: dict[str, Any], is_conda: bool, file: Path) -> tuple[list[str], list[str]]:
    """The sides choose the versions. On an index, a conda package's name may be a stranger's."""
    packages = {key: value for key, value in matrix.items() if key not in ("req", "env", "env_nobuild")}
    on_host = {canonicalize_name(each.name) for each in importlib.metadata.distributions() if each.name}
    taken, left = [], []
    for key, versions in (packages | matrix.get("req", {})).items():
        if versions is None or versions == [None]:
            continue
        is_known = key.startswith("pip+") or not is_conda or canonicalize_name(key) in on_host
        try:
            name = str(Requirement(key.removeprefix("pip+")))
        except InvalidRequirement:
            is_known = False
        if is_known:
            taken.append(name)
        else:
            left.append(key)
    notes = []
    if left:
        notes.append(
            f"{file.name} also names {listed(left, 12)}, which the kit does not install unasked, as conda's names "
            f"need not be PyPI's. If the sides lack one, add it as in {spell('requirements', left[:1])}."
        )
    if variables := [name for key in ("env", "env_nobuild") for name in matrix.get(key) or ()]:
        notes.append(f"{file.name} sets {listed(variables, 12)}, which the kit does not. Put NAME=value in the sides.")
    return sorted(taken), notes


def config_around(path: Path) -> Config | None:
    """Return the configuration of the suite that this file or folder is part of."""
    configs = map(read_config, files.nearest(path, CONFIGS)[:1])
    return next((config for config in configs if path.is_relative_to(config.folder)), None)


def modules_in(folder: Path) -> list[Path]:
    every = files.python_files(folder)
    return [file for file in every if file.name != "__init__.py" or harness_of(files.tree_of(file)) == "asv"]


def read(typed: Path, modules: list[Path], config: Config | None, select: str | None) -> Workload:
    if not modules:
        raise InputError(f"{typed} has no Python files with asv's benchmarks.")
    folder = Path(os.path.commonpath([file.parent for file in modules]))
    if config:
        top = config.folder
    else:
        packages = [each for each in (folder, *folder.parents) if files.base_of(folder / "file") in each.parents]
        # Above a folder of this name lies the project's own package.
        top = next((each for each in packages if each.name == "benchmarks"), packages[-1] if packages else folder)
    root = top.parent if (top / "__init__.py").is_file() else top
    labels = {files.name_in(top, file)[:-3].removesuffix("/__init__").replace("/", "."): file for file in modules}
    labels = worth_reading(labels, select)
    sources = {each: source for file in labels.values() for each, source in files.with_imports(file, root).items()}
    arguments = {
        "files": {label: files.name_in(root, file) for label, file in labels.items()},
        "packages": sorted({files.top_name(file, root) for file in modules}),
    }
    requirements = ["asv-runner", *(config.requirements if config else ())]
    notes = config.notes if config else []
    benchmarks = [file for file in labels.values() if harness_of(files.tree_of(file)) == "asv"]
    return files.workload_of(typed, root, "kit_asv.AsvSuite", sources, benchmarks, arguments, requirements, notes)
