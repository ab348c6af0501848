"""Read whatever is given as the workload: a function, a script, or a suite."""

import os
from collections.abc import Sequence
from pathlib import Path

from kit.base.errors import InputError
from kit.base.figures import listed
from kit.inputs import scripts
from kit.inputs.forms import is_written_for_us
from kit.inputs.harnesses import harness_of, may_have_asv_benchmarks
from kit.inputs.scripts import WorkloadSource
from kit.inputs.suites import asv, files, folders, pytests
from kit.model.front import spell
from kit.model.settings import Settings
from kit.model.workload import Workload


def read(source: WorkloadSource, settings: Settings, arguments: Sequence[str] = ()) -> Workload:
    suite = _suite(Path(source), settings) if isinstance(source, str | os.PathLike) else None
    if suite is None:
        return scripts.read(source, settings, arguments)
    for name in ("lines", "replace"):
        if getattr(settings, name):
            raise InputError(f"{spell(name)} applies to a script, and {source} is a suite.")
    if settings.cwd and asv.RUNNER in suite.runners:
        raise InputError(f"As under asv, {source} runs in a new folder on each side. Leave out {spell('cwd')}.")
    if arguments:
        raise InputError(f"{source} is a suite, which takes no arguments. Choose benchmarks with {spell('select')}.")
    return suite


def _suite(typed: Path, settings: Settings) -> Workload | None:
    path = typed.resolve()
    if path.is_dir():
        return _folder(typed, path, settings.select)
    if path.suffix.lower() in (".json", ".jsonc"):
        return _configured(typed, path, settings.select)
    if path.suffix.lower() != ".py" or not path.is_file() or settings.lines not in (None, scripts.AUTO):
        return None
    tree = files.tree_of(path)
    harness, is_ours = harness_of(tree), is_written_for_us(tree)
    if is_ours and harness not in ("asv", "pytest-benchmark"):
        return None
    if pytests.benchmark_files(path, [path]):
        return pytests.read(typed, path, [path], settings.select)
    config = asv.config_around(path) if may_have_asv_benchmarks(tree) else None
    is_asv = config or (harness == "asv" and not is_ours)
    return asv.read(typed, [path], config, settings.select) if is_asv else None


def _configured(typed: Path, file: Path, select: str | None) -> Workload:
    config = asv.read_config(file)
    if not config.folder.is_dir():
        raise InputError(f"{file.name} says that the benchmarks are in {config.folder}, and there is no such folder.")
    return asv.read(typed, asv.modules_in(config.folder), config, select)


def _folder(typed: Path, folder: Path, select: str | None) -> Workload:
    for pattern in ("", "*/"):
        found = sorted(file for name in asv.CONFIGS for file in folder.glob(pattern + name))
        if len(found) > 1:
            raise InputError(f"{typed} has {listed([files.name_in(folder, each) for each in found])}. Give one.")
        if found:
            return _configured(typed, found[0], select)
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
    present = [f"{kind} ({files.name_in(folder, found[0])})" for kind, found in kinds.items() if found]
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
