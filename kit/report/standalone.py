"""What a maintainer needs to repeat a run without the kit: exact pins, and a standalone script."""

import ast
import json
import os
import pprint
import shlex
from pathlib import Path

from packaging.utils import canonicalize_name

from kit.base.errors import InputError
from kit.inputs import sides
from kit.inputs.arguments import takes
from kit.inputs.forms import names
from kit.inputs.timing_magics import timed_lines
from kit.model.comparison import SIDES, Comparison, Which
from kit.model.plan import Step
from kit.model.result import Environment, ProjectRecord, Result
from kit.model.workload import Region, Workload
from kit.report.wording import regions
from kit.worker.marking import find_lines, rebound_names
from kit.worker.placeholders import with_values

_SCRIPT = Path(__file__).with_name("templates") / "repro.py.txt"


def _pin(environment: Environment, name: str) -> str:
    source = environment.sources.get(name, "")
    if source:
        return f"{name} @ {source}" if "://" in source else f"./{source.rpartition('/')[2]}"
    # A borrowed build's local label exists on no index.
    version = environment.packages[name]
    return f"{name}=={version.partition('+')[0] if name in environment.borrowed else version}"


def pins(environment: Environment) -> str:
    return "".join([f"# Python {environment.python}\n", *(f"{_pin(environment, n)}\n" for n in environment.packages)])


def _variables(spec: str) -> list[str]:
    try:
        words = sides.split(spec)
    except InputError:
        return []
    pairs = [word.partition("=") for word in words]
    return [
        f"{n}={shlex.quote(v)}"
        for n, equals, v in pairs
        if equals and n.isupper() and n.isidentifier() and v[:1] != "="
    ]


def _packages(result: Result, comparison: Comparison, step: Step, which: Which) -> list[str]:
    """Return those of a side's packages that matter: what is asked for, and what differs from the other side."""
    own, other = (result.environments[comparison.environments[w]] for w in sorted(SIDES, key=lambda w: w != which))
    wanted = {canonicalize_name(name) for name in (*step.workload.modules(), *step.settings.borrow, *own.shared)}
    differing = [name for name, version in own.packages.items() if other.packages.get(name) != version]
    also = [*own.named, *other.named, "torch", "numpy", *differing] if own.kind == "built" else []
    return [name for name in own.packages if name in wanted or name in also]


def _header(result: Result, comparison: Comparison, step: Step) -> str:
    """With PEP 723's header, `uv run repro.py` runs the candidate."""
    side = result.environments[comparison.environments["candidate"]]
    lines = [_pin(side, name) for name in _packages(result, comparison, step, "candidate")]
    listed = [f"    {json.dumps(line)}," for line in lines if not line.startswith("./")]
    python = ".".join(side.python.split(".")[:2])
    as_of = step.settings.as_of or (comparison.amendment and comparison.amendment.as_of)
    dated = ["[tool.uv]", f'exclude-newer = "{as_of}T23:59:59Z"'] if as_of and not side.borrowed else []
    header = ["/// script", f'requires-python = "=={python}.*"', "dependencies = [", *listed, "]", *dated, "///"]
    return "".join(f"# {line}\n" for line in header) + "\n"


def uv_line(result: Result, comparison: Comparison, step: Step, which: Which) -> str:
    own, wanted = result.environments[comparison.environments[which]], _packages(result, comparison, step, which)
    side = step.baseline if which == "baseline" else step.candidate
    words = ["uv", "run", "--no-project", "--isolated", "--python", ".".join(own.python.split(".")[:2])]
    words += ["--index", step.settings.index, "--index-strategy", "unsafe-best-match"] if step.settings.index else []
    words += ["--find-links", step.settings.wheelhouse] if step.settings.wheelhouse else []
    as_of = step.settings.as_of or (comparison.amendment and comparison.amendment.as_of)
    words += ["--exclude-newer", f"{as_of}T23:59:59Z"] if as_of else []
    labelled = (
        [name for name, version in own.packages.items() if "+" in version or (name in own.borrowed and name in wanted)]
        if as_of
        else []
    )
    words += [f"--exclude-newer-package={name}=false" for name in labelled]
    words += [word for name in wanted for word in ("--with", _pin(own, name))]
    threads = [f"OMP_NUM_THREADS={step.settings.threads}"] if step.settings.threads else []
    params = (comparison.case if len(step.cases) > 1 else {}) | side.params
    command = shlex.join([*words, "python", "repro.py", *([json.dumps(params)] if params else [])])
    return " ".join([*_checking_out(own.project), *threads, *_variables(side.spec), command])


def _checking_out(project: ProjectRecord | None) -> list[str]:
    """Return how a side that is a commit begins its line, at the root of a clone that has repro.py."""
    if project is None:
        return []
    switch = [] if project.commit.endswith("+changes") else [f"git switch --detach {project.commit[:12]} &&"]
    path = ":".join(f'"$PWD"/{shlex.quote(folder)}'.removesuffix("/.") for folder in project.import_path)
    return [*switch, *([f"PYTHONPATH={path}"] if path else [])]


def script(result: Result, comparison: Comparison, step: Step) -> str:
    workload = step.workload
    device = "cuda" if comparison.device == "simulated" else comparison.device
    params = ({"device": device} if takes(workload, "device") else {}) | comparison.case
    workload = _as_lines(workload, comparison.region)
    if workload.command:
        line = with_values(workload.command, params)
        workload = workload.model_copy(update={"source": workload.source.replace(repr(workload.command), repr(line))})
    # Attached data is a download of its own, which the workload looks for in the working folder.
    needed = (*workload.neighbours, *workload.local_files)
    code = {name: text for name, text in workload.carried().items() if name in needed or name.endswith(".py")}
    sources = code | {"workload.py": _timed_source(workload, comparison.region)}
    lines = [
        text
        for which in SIDES
        for text in (f"{comparison.label(which)}:", f"  {uv_line(result, comparison, step, which)}")
    ]
    project = result.environments[comparison.environments["candidate"]].project
    is_own = project and project.workload and not any(Path(project.workload).is_relative_to(p) for p in project.held)
    own_file = project.workload if project and is_own and not workload.lines else None
    lines += ["Run these at the root of a clone of the project."] if project else []
    values = {
        "FORM": "script" if workload.runs_whole else workload.form,
        "FUNCTION": workload.function,
        "PARAMS": params | step.elsewhere,
        "DEVICE": device,
        "ARGUMENTS": list(workload.arguments),
        "ONCE": step.settings.once or workload.runs_whole,
        "RANKS": comparison.ranks,
        "CWD": project.folder if project and project.folder else step.settings.cwd,
        "STAND_INS": sorted({f"./{os.path.normpath(swap.partition('=')[2])}" for swap in step.settings.replace}),
        "NOT_ATTACHED": [] if project else list(workload.not_attached()),
        "IN_PROJECT": own_file,
    }
    if len(step.cases) > 1 and not workload.command:
        lines.append("The last word is the case. Any other of results.csv can take its place.")
    header = "".join(f"#   {part}\n" for line in lines for part in line.splitlines())
    settings = "".join(f"{name} = {pprint.pformat(value)}\n" for name, value in values.items())
    files = "".join(f"    {name!r}: {_literal(source)},\n" for name, source in sources.items())
    before, _, after = _SCRIPT.read_text().partition("@SETTINGS@\n")
    opening = "# Times the workload with nothing but Python. Run each side, and compare what they print:\n#\n"
    return f"{_header(result, comparison, step)}{opening}{header}{before}{settings}FILES = {{\n{files}}}\n{after}"


def _literal(source: str) -> str:
    """Keep the code readable where quoting allows."""
    for quote in ("'''", '"""'):
        if quote not in source and source.endswith("\n") and source.replace("\n", "").replace("\t", "").isprintable():
            return f"r{quote}\n{source}{quote}"
    return repr(source)


def _as_lines(workload: Workload, region: Region | None) -> Workload:
    """Lines that `%timeit` would repeat are repeated here too."""
    is_repeated = region and "%timeit" in workload.source and (*region.lines, True) in timed_lines(workload.source)
    return workload.model_copy(update={"form": "lines", "lines": region.lines}) if region and is_repeated else workload


def _timed_source(workload: Workload, region: Region | None) -> str:
    try:
        tree = ast.parse(workload.source)
    except SyntaxError:
        return workload.source
    if workload.runs_whole:
        # A script that reads a clock prints its own times.
        if not (region and region.kind == "statements" and (place := find_lines(tree, *region.lines))):
            return workload.source
        block, start, stop = place
        around = ast.parse(f"with timed_lines({regions.lines_of(region)!r}): pass").body[0]
        around.body, block[start:stop] = block[start:stop], [around]  # type: ignore[attr-defined]
        return ast.unparse(tree) + "\n"
    if not (workload.lines and (place := find_lines(tree, *workload.lines))):
        return workload.source
    block, start, stop = place
    loop = ast.parse("for _call in timed_calls(): pass").body[0]
    assert isinstance(loop, ast.For)
    again = [name for name in rebound_names(block[start:stop]) if name in names(block[start:stop], ast.Load)]
    restore = [f"if {name!r} in _inputs: {name} = _inputs[{name!r}]" for name in again]
    loop.body = ast.parse("\n".join(restore)).body + block[start:stop]
    block[start:stop] = [*ast.parse("_inputs = dict(locals())" if again else "").body, loop]
    return ast.unparse(tree) + "\n"
