"""Read pytest-benchmark tests, with their conftest files and their project's settings.

Timing starts inside the test's call of `benchmark`, so the `with` blocks around that stay open. A `pedantic` call with
no set-up and a single round of one iteration is made once in each worker.

Of `addopts`, only `-p` and `--import-mode` are kept, since the rest often disables benchmarks or traces coverage.
"""

import ast
import configparser
import itertools
import re
import shlex
import tomllib
from pathlib import Path

from kit.base.errors import InputError
from kit.base.files import read_text
from kit.features.suites import files
from kit.features.suites.selection import worth_reading
from kit.inputs.harnesses import Function, asks_for, harness_of
from kit.model.workload import Workload

MAX_CONFIG = 1 << 20
# The files that pytest takes its settings from, in its order, with the table or section that it reads.
_CONFIGS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


def benchmark_files(path: Path, every: list[Path]) -> list[Path]:
    """Return the files that may have benchmarks. pytest has the last word."""
    conftests = {*files.nearest(path, ["conftest.py"]), *(file for file in every if file.name == "conftest.py")}
    fixtures = _fixtures([files.tree_of(file) for file in conftests])
    named = re.compile(rf"\b({'|'.join(fixtures)})\b")

    def may_have(file: Path) -> bool:
        tree = files.tree_of(file)
        if harness_of(tree, fixtures) == "pytest-benchmark":
            return True
        if not re.fullmatch(r"test_.*|.*_test", file.stem):
            return False
        # Its tests may be inherited, or it may not parse.
        sources = files.with_imports(file, files.base_of(file))
        inherits = any(harness_of(files.tree_of(path), fixtures) == "pytest-benchmark" for path in sources)
        return inherits or (not tree.body and bool(named.search(sources[file])))

    return [file for file in every if file.name not in ("conftest.py", "__init__.py") and may_have(file)]


def _fixtures(conftests: list[ast.Module]) -> set[str]:
    """Return `benchmark`, and the fixtures that wrap it."""
    functions = [node for tree in conftests for node in tree.body if isinstance(node, Function)]
    fixtures = {"benchmark", "benchmark_weave"}
    while more := {function.name for function in functions if asks_for(function, fixtures)} - fixtures:
        fixtures |= more
    return fixtures


def read(typed: Path, path: Path, modules: list[Path], select: str | None) -> Workload:
    folder = path if path.is_dir() else path.parent
    labels = worth_reading({files.name_in(folder, file): file for file in modules}, select)
    modules = list(labels.values())
    configs = ((file, _addopts(file)) for file in files.nearest(folder, _CONFIGS))
    config, addopts = next(((file, words) for file, words in configs if words is not None), (None, []))
    marks = [config] if config else files.nearest(folder, ("pyproject.toml", "setup.py"))
    project = marks[0].parent if marks else Path.cwd() if folder.is_relative_to(Path.cwd()) else folder
    root = min(project, files.base_of(folder / "file"), key=lambda path: len(path.parts))
    conftests = {path for file in modules for path in files.nearest(file.parent, ["conftest.py"])}
    own = [*modules, *(path for path in conftests if path.is_relative_to(root))]
    sources = {path: source for file in own for path, source in files.with_imports(file, files.base_of(file)).items()}
    sources |= {config: read_text(config, MAX_CONFIG)} if config else {}
    arguments = {
        "files": {label: files.name_in(root, file) for label, file in labels.items()},
        "packages": sorted({files.top_name(file, files.base_of(file)) for file in own} - {"conftest"}),
        "options": _kept(addopts),
    }
    requirements = ["pytest", "pytest-benchmark"]
    return files.workload_of(typed, root, "kit_pytest.PytestSuite", sources, modules, arguments, requirements)


def _addopts(file: Path) -> list[str] | None:
    """Return None if pytest takes no settings from this file."""
    text, section = read_text(file, MAX_CONFIG), _CONFIGS[file.name]
    try:
        if file.suffix == ".toml":
            tables = tomllib.loads(text)
            table = (tables.get("tool", {}) if file.name == "pyproject.toml" else tables).get(section)
            settings = table and table.get("ini_options", table)
        else:
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            settings = dict(parser[section]) if section in parser else None
        if settings is None:
            return [] if file.stem.endswith("pytest") else None
        words = settings.get("addopts", [])
        return shlex.split(words) if isinstance(words, str) else [str(word) for word in words]
    except (ValueError, configparser.Error) as error:
        raise InputError(f"Cannot read pytest's settings in {file}: {error}.") from None


def _kept(addopts: list[str]) -> list[str]:
    """Keep what decides whether the tests can be imported: plugins, and the way of importing."""
    kept = []
    for word, following in itertools.pairwise([*addopts, ""]):
        if word.startswith(("-p", "--import-mode")):
            kept += [word, following] if word in ("-p", "--import-mode") else [word]
    return kept
