"""Read a folder of workloads."""

from pathlib import Path

from kit.base.errors import InputError
from kit.features.scripts import reader as scripts
from kit.features.suites import files
from kit.inputs.arguments import Arguments
from kit.inputs.imports import leading_imports
from kit.model.workload import Workload


def read(typed: Path, folder: Path) -> Workload:
    """A file that is no workload is a case too, and says why, unless another imports it."""
    workloads: dict[str, Workload] = {}
    forms: dict[str, str] = {}
    for file in files.python_files(folder):
        if file.parent == folder and not file.name.startswith("_"):
            # A file that is not even Python is a mistake, which no gate should pass over.
            scripts.script_in(file)
            try:
                workloads[file.name] = scripts.read(file)
                forms[file.name] = _form(workloads[file.name])
            except InputError as error:
                forms[file.name] = str(error).replace(f"{folder}/", "")
    runnable = {name: workload for name, workload in workloads.items() if forms[name] == workload.form}
    if not runnable:
        raise InputError(
            f"{typed} has no asv benchmarks, no pytest-benchmark tests, and no file with work() or setup(). "
            + " ".join(f"{name}: {reason.rstrip('.')}." for name, reason in list(forms.items())[:3])
        )
    sources = {name: source for workload in runnable.values() for name, source in workload.neighbours.items()}
    forms = {name: form for name, form in forms.items() if name in runnable or name not in sources}
    sources |= {name: workload.source for name, workload in runnable.items()}
    arguments = {"files": {name: name for name in forms}, "forms": forms, "imports": _shared(list(runnable.values()))}
    requirements = [line for workload in runnable.values() for line in workload.requirements]
    by_path = {folder / name: source for name, source in sources.items()}
    benchmarks = [folder / name for name in runnable]
    return files.workload_of(typed, folder, "kit_folder.FolderSuite", by_path, benchmarks, arguments, requirements)


def _form(workload: Workload) -> str:
    """Return the form, or why the file has to be run alone."""
    if workload.form not in ("setup", "work"):
        return "It is a flat script, which has to be compared by itself"
    if required := Arguments(workload).required:
        return f"Its setup() has no default for {min(required)}"
    return workload.form


def _shared(workloads: list[Workload]) -> list[str]:
    """Return the modules that every workload imports before it does anything else, such as set a variable."""
    each_has = []
    for workload in workloads:
        modules = set()
        function = workload.function if workload.form == "setup" else None
        for _, statement in leading_imports(workload.source, function, workload.local_modules()):
            if not statement.startswith(("import ", "from ")):
                break
            modules.add(statement.split()[1].rstrip(","))
        each_has.append(modules)
    return sorted(set.intersection(*each_has))
