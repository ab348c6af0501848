"""Tell which kind of suite a file or a folder is, and read it."""

import os
from pathlib import Path

from kit.base.errors import InputError
from kit.base.figures import listed
from kit.features.suites import asv, files, folders, pytests
from kit.inputs.forms import is_written_for_us
from kit.inputs.harnesses import harness_of, may_have_asv_benchmarks
from kit.model.settings import Settings
from kit.model.workload import Workload


def read_suite(typed: Path, settings: Settings) -> Workload | None:
    path = typed.resolve()
    if path.is_dir():
        return _folder(typed, path, settings.select)
    if path.suffix.lower() in (".json", ".jsonc"):
        return _configured(typed, path, settings.select)
    tree = files.tree_of(path)
    if pytests.benchmark_files(path, [path]):
        return pytests.read(typed, path, [path], settings.select)
    config = asv.config_around(path) if may_have_asv_benchmarks(tree) else None
    is_asv = config or (harness_of(tree) == "asv" and not is_written_for_us(tree))
    return asv.read(typed, [path], config, settings.select) if is_asv else None


def _configured(typed: Path, file: Path, select: str | None) -> Workload:
    config = asv.read_config(file)
    if not config.folder.is_dir():
        raise InputError(f"{file.name} says that the benchmarks are in {config.folder}, and there is no such folder.")
    return asv.read(typed, asv.modules_in(config.folder), config, select)


def _folder(typed: Path, folder: Path, select: str | None) -> Workload:
    for pattern in ("", "*/"):
        paths = sorted(file for name in asv.CONFIGS for file in folder.glob(pattern + name))
        if len(paths) > 1:
            raise InputError(f"{typed} has {listed([files.name_in(folder, path) for path in paths])}. Give one.")
        if paths:
            return _configured(typed, paths[0], select)
    if config := asv.config_around(folder):
        return asv.read(typed, asv.modules_in(folder), config, select)
    every = files.python_files(folder)
    trees = {file: files.tree_of(file) for file in every}
    ours = [file for file in every if file.parent == folder and is_written_for_us(trees[file])]
    kinds = {
        "workloads": ours,
        "asv benchmarks": [file for file in every if file not in ours and harness_of(trees[file]) == "asv"],
        "pytest-benchmark tests": pytests.benchmark_files(folder, every),
    }
    present = [f"{kind} ({files.name_in(folder, paths[0])})" for kind, paths in kinds.items() if paths]
    if len(present) > 1:
        raise InputError(f"{typed} has {listed(present)}. Give a folder or a file of one kind.")
    if modules := kinds["pytest-benchmark tests"]:
        return pytests.read(typed, folder, modules, select)
    if modules := kinds["asv benchmarks"]:
        # Every module of a package is imported, as under asv. Loose files may be scripts, which must not be run.
        common = Path(os.path.commonpath([file.parent for file in modules]))
        unreadable = [file for file in every if file.parent == common and file.stat().st_size and not trees[file].body]
        modules = asv.modules_in(common) if (common / "__init__.py").is_file() else modules + unreadable
        return asv.read(typed, modules, None, select)
    return folders.read(typed, folder)
