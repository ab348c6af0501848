"""`kit new`: a notebook and a params file, from the template and perhaps a reporter's script."""

import ast
import importlib.metadata
import json
import re
import textwrap
from pathlib import Path

import nbformat
from packaging.version import Version

from kit.base import places
from kit.base.errors import InputError
from kit.envs.indexes import Indexes
from kit.envs.releases import check_exists, installable, release, releases
from kit.features.scripts import reader as scripts
from kit.inputs.declarations import declared_parameters
from kit.model.settings import Settings
from kit.model.workload import Workload

# A script's first line may say what it is about: `# PACKAGE GOOD BAD [REQUIREMENT...]`.
_HEADER = re.compile(r"#\s*([A-Za-z][\w.-]*)\s+(\d+\.\S+)\s+(\d+\.\S+)(.*)")
_DISTRIBUTIONS = {
    "sklearn": "scikit-learn",
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "yaml": "pyyaml",
}
_FOUNDATIONS = ("numpy", "pillow", "pandas", "torch")


def scaffold(
    name: str,
    script: str | None,
    package: str | None,
    baseline: str | None,
    version: str | None,
    requirements: list[str] | None,
    lines: str | None,
) -> tuple[dict[Path, str], str]:
    """Return the files to write, and a sentence on what they compare."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"{name!r} cannot name a file. Use letters, digits, dashes and underscores.")
    name = name.removesuffix(".ipynb")
    paths = Path("notebooks", f"{name}.ipynb"), Path("params", f"{name}.yaml")
    for path in paths:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} already exists. Choose another name.")
    notebook = nbformat.read(places.shipped_folder("notebooks") / "template.ipynb", as_version=4)
    cells = {cell.id: cell for cell in notebook.cells}
    values = {key: parameter.default for key, parameter in declared_parameters(cells["parameters"].source).items()}
    if script:
        workload = scripts.read(script, Settings.of({"lines": lines}))
        values |= _about(workload, package)
        cells["workload"].source = _workload_cell(workload)
        values["lines"] = lines or ""
    elif lines:
        raise InputError("--lines goes with --from SCRIPT.")
    elif package and package != values["package"]:
        values |= {"package": package, "baseline": None, "version": None, "requirements": [values["package"]]}
    given = {"baseline": baseline, "version": version, "requirements": requirements}
    values |= {key: value for key, value in given.items() if value}
    values["baseline"], values["version"] = _versions(values["package"], values["baseline"], values["version"])
    for key, value in values.items():
        line = f"{key} = {json.dumps(value) if isinstance(value, str | list) else value}"
        cells["parameters"].source = re.sub(
            rf"(?m)^{key} = .*?(?=  #|$)", line.replace("\\", r"\\"), cells["parameters"].source
        )
    cells["start"].source = cells["start"].source.replace("template", name)
    cells["title"].source = re.sub(r"\A# .*", f"# {name}", cells["title"].source)
    params = f"notebook: ../{paths[0]}\nparameters:\n  baseline: {values['baseline']}\n"
    params += f"matrix:\n  version: [{values['version']}]\n"
    remark = f"They compare {values['package']} {values['version']} with {values['baseline']}."
    return {paths[0]: nbformat.writes(notebook) + "\n", paths[1]: params}, remark


def _about(workload: Workload, package: str | None) -> dict[str, object]:
    owners = importlib.metadata.packages_distributions()
    modules = sorted(workload.third_party_modules())
    used = [_DISTRIBUTIONS.get(module) or owners.get(module, [module])[0].replace(".", "-") for module in modules]
    header = _HEADER.fullmatch(workload.source.partition("\n")[0])
    if header and package in (None, header[1]):
        needs = header[4].split()
        needs += [name for name in used if name != header[1] and not any(n.startswith(name) for n in needs)]
        return {"package": header[1], "baseline": header[2], "version": header[3], "requirements": needs}
    if not (package or used):
        raise InputError(f"{workload.name} imports no package to compare. Name one with --package.")
    # The likeliest subject is the library that stands on the others.
    package = package or max(used, key=lambda name: _FOUNDATIONS.index(name) if name in _FOUNDATIONS else 9)
    needs = [name for name in used if name != package]
    return {"package": package, "baseline": None, "version": None, "requirements": needs}


def _versions(package: str, baseline: str | None, version: str | None) -> tuple[str, str]:
    version = release(package, version or "latest")
    if baseline:
        return release(package, baseline), version
    offered = releases(package, Indexes.of(Settings()))
    check_exists(package, version, offered)
    earlier = [older for older in installable(offered) if older < Version(version.removesuffix(".*"))]
    if not earlier:
        raise InputError(f"{package} has no release before {version}. Give --baseline and --version.")
    return str(earlier[-1]), version


def _workload_cell(workload: Workload) -> str:
    """Put the script inside a function where it would mean the same there, and otherwise point to it."""
    tree = ast.parse(workload.source)
    inside = f"def workload():\n{textwrap.indent(workload.source.rstrip(), '    ')}\n\n    return work"
    needs_a_file = re.search(r"__file__|__name__|multiprocessing|concurrent|pickle|import \*|__future__", inside)
    if workload.form == "work" and not workload.neighbours and not needs_a_file:
        function = ast.parse(inside).body[0]
        same = isinstance(function, ast.FunctionDef) and ast.dump(ast.Module(function.body[:-1], [])) == ast.dump(tree)
        if same and not any(isinstance(node, ast.Global) for node in ast.walk(tree)):
            return re.sub(r"\n{3,}", "\n\n", inside) if '"""' not in inside and "'''" not in inside else inside
    path = json.dumps(str(Path(workload.path or "").absolute()))
    return f"# This script runs as the file that it is.\nworkload = {path}"
