"""Read an asv suite, and what its asv.conf.json says that it needs.

`peakmem_` benchmarks cover the set-up and one call in a fresh process. They are a second sweep, with a budget and an
error rate of its own. Cases are named by their values' `repr`, so a value whose `repr` differs between the releases
gives two cases that each run on one side. The garbage collector is off during a call that has its own set-up, as under
asv.
"""

import importlib.metadata
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError
from kit.base.figures import listed
from kit.base.files import read_text
from kit.features.suites import files
from kit.features.suites.selection import worth_reading
from kit.inputs.harnesses import harness_of
from kit.model.workload import Workload

CONFIGS = ("asv.conf.json", "asv.conf.jsonc")
MAX_CONFIG = 1 << 20
RUNNER = "kit_asv.py"
_SECTIONS = ("req", "env", "env_nobuild")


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
    is_matrix = isinstance(matrix, dict) and all(isinstance(matrix.get(key, {}), dict) for key in _SECTIONS)
    if not (isinstance(folder, str) and is_matrix):
        raise InputError(f"{file}: benchmark_dir must be a path, and matrix must map packages to their versions.")
    is_conda = data.get("environment_type") in ("conda", "mamba", "rattler")
    return Config((file.parent / folder).resolve(), *_needs(matrix, is_conda, file))


def _needs(matrix: dict[str, Any], is_conda: bool, file: Path) -> tuple[list[str], list[str]]:
    """The sides choose the versions. On an index, a conda package's name may be a stranger's."""
    packages = {key: value for key, value in matrix.items() if key not in _SECTIONS}
    on_host = {
        canonicalize_name(distribution.name) for distribution in importlib.metadata.distributions() if distribution.name
    }
    taken, of_conda, unnamed = [], [], []
    for key, versions in (packages | matrix.get("req", {})).items():
        if not _values(versions):
            continue
        try:
            name = str(Requirement(key.removeprefix("pip+")))
        except InvalidRequirement:
            name = ""
        if is_conda and not key.startswith("pip+") and canonicalize_name(key) not in on_host:
            of_conda.append(key)
        elif name:
            taken.append(name)
        else:
            unnamed.append(key.removeprefix("pip+"))
    notes = []
    if of_conda:
        notes.append(
            f"{file.name} also names conda's {listed(of_conda, 12)}, which the kit does not take from it, as conda's "
            "names need not be PyPI's."
        )
    if unnamed:
        notes.append(
            f"{file.name} also has pip install {listed(unnamed, 12)}, and the kit takes only packages by name from it."
        )
    variables = {
        name: _values(values) for key in ("env", "env_nobuild") for name, values in matrix.get(key, {}).items()
    }
    if words := [f"{name}={shlex.quote(str(values[0]))}" for name, values in variables.items() if values]:
        notes.append(
            f"The kit does not set the variables of {file.name}. For that, put {listed(words, 12)} in the sides."
        )
    return sorted(taken), notes


def _values(entry: Any) -> list[Any]:
    """Return a matrix entry's values as asv reads them: an empty list is the empty text, and null leaves it out."""
    values = (entry or [""]) if isinstance(entry, list) else [entry]
    return [value for value in values if value is not None]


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
        packages = [path for path in (folder, *folder.parents) if files.base_of(folder / "file") in path.parents]
        # Above a folder of this name lies the project's own package.
        top = next((path for path in packages if path.name == "benchmarks"), packages[-1] if packages else folder)
    root = top.parent if (top / "__init__.py").is_file() else top
    labels = {files.name_in(top, file)[:-3].removesuffix("/__init__").replace("/", "."): file for file in modules}
    labels = worth_reading(labels, select)
    sources = {path: source for file in labels.values() for path, source in files.with_imports(file, root).items()}
    arguments = {
        "files": {label: files.name_in(root, file) for label, file in labels.items()},
        "packages": sorted({files.top_name(file, root) for file in modules}),
    }
    requirements = ["asv-runner", *(config.requirements if config else ())]
    notes = config.notes if config else []
    benchmarks = [file for file in labels.values() if harness_of(files.tree_of(file)) == "asv"]
    return files.workload_of(typed, root, "kit_asv.AsvSuite", sources, benchmarks, arguments, requirements, notes)
