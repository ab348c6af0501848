"""Plans that sweep TorchBench's optimizers and models across two torch releases.

Old releases get the packages of two weeks after the newer one. `keep_memory` tells glibc to keep freed memory, as the
GPU's allocator does. Memory, a triage and sides with variables of their own are always measured without it.
"""

import contextlib
import datetime
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from kit.api import plan
from kit.base.errors import InputError, RunError, suggest
from kit.base.figures import listed
from kit.envs import host
from kit.envs.indexes import Indexes
from kit.envs.releases import release, releases
from kit.inputs import workloads
from kit.model.plan import Plan
from kit.model.remark import Note, Remark
from kit.model.settings import Settings
from kit.model.side import Side
from kit.model.workload import Workload
from kit.report.watchers import watched
from kit.torchbench import checkout, grid
from kit.torchbench.workloads.tb_catalog import MODELS

WORKLOADS = Path(__file__).with_name("workloads")
ALL = "all"
# Today's numpy, setuptools and transformers no longer work with a torch older than this.
OLD_AFTER = datetime.timedelta(days=450)
IMPLEMENTATIONS = {
    "for-loop": "no_foreach",
    "foreach": "foreach",
    "fused": "fused",
    "compiled": "(pt2) foreach",
}

# A verdict takes 10 to 20 s, so a budget under this many seconds gives few in the whole grid of even a small model.
WHOLE_GRID_BUDGET = 600
_MEMORY_KEPT = Remark(
    finding="Latency is measured with glibc keeping freed memory, so a change that lies only in page faults does not "
    "show.",
    advice="To include those, set keep_memory to False.",
)
FIRST_LOOK_MODEL, FIRST_LOOK_FLAGS = "squeezenet1_1", ["default", "foreach", "fused"]
# Left alone, glibc faults a step's temporaries in again or not by the luck of the heap's layout.
KEEP_MEMORY = f"MALLOC_TRIM_THRESHOLD_={2**31 - 1} MALLOC_MMAP_THRESHOLD_={32 << 20}"

Case = dict[str, Any]
Step = Callable[..., Any]


def workload(name: str, models: Sequence[str], step: Step | None = None) -> Workload:
    """Return a shipped workload, or a notebook's `step` in its place, with all its files and a user's own model."""
    shipped = workloads.read(step or WORKLOADS / f"{name}.py")
    files = {path.name: path.read_text() for path in sorted(WORKLOADS.glob("tb_*.py"))}
    files |= {**workloads.local_sources(WORKLOADS, shipped.source), **shipped.neighbours}
    own = "\n".join(f"import {model.partition(':')[0]}" for model in models if ":" in model)
    return workloads.with_imports(shipped.model_copy(update={"path": None, "neighbours": files}), Path.cwd(), own)


def model_names(torchbench: str = "") -> list[str]:
    """Return the models that the kit builds, and those of a TorchBench checkout."""
    return list(MODELS | (checkout.models(checkout.locate(torchbench)) if torchbench else {}))


def examined(
    torchbench: str,
    baseline: str | float,
    version: str | float,
    models: Sequence[str],
    python: str = "",
    **options: Any,
) -> checkout.Found:
    """Try these models of a checkout on the two releases."""
    sides, fitting = torch_sides(baseline, version, models, python)
    params = {"model": "", "optimizer": ""}
    trial = plan(workload("optimizer_step", []), *sides, params=params, **_merged(fitting, _about_packages(options)))
    with watched():
        return checkout.examine(checkout.locate(torchbench), models, trial.steps[0])


def _about_packages(options: dict[str, Any]) -> dict[str, Any]:
    names = ("requirements", "borrow", "as_of", "index", "wheelhouse", "device")
    return {name: options[name] for name in names if name in options}


def _plan(
    name: str,
    releases: tuple[str | float, str | float],
    models: Sequence[str],
    python: str,
    sides: Callable[[list[Side]], list[Side]] = list,
    variables: Sequence[str] = ("", ""),
    step: Step | None = None,
    torchbench: str | checkout.Found | None = None,
    keep_memory: bool = False,
    noted: Sequence[str] | None = None,
    notes: Sequence[Note] = (),
    **options: Any,
) -> Plan:
    """`step` is a notebook's own workload, and `torchbench` a checkout's folder, or what was found in it.

    `keep_memory` steadies a time on the CPU. Sides with variables go without it: those may tune malloc.
    Plans that will be joined give the same `noted`, the models that the notes describe, so that each note stands once.
    """
    own, fitting = torch_sides(*releases, models, python, variables)
    timed = workload(name, models, step)
    if not isinstance(torchbench, checkout.Found):
        torchbench = examined(str(torchbench), *releases, models, python, **options) if torchbench else None
    tried, noted = torchbench, models if noted is None else noted
    built = [model for model in noted if not (tried and model in tried.shapes)]
    notes = [*(simplifications(built) if name == "model_step" else []), *notes]
    if tried:
        timed = timed.model_copy(update={"neighbours": timed.neighbours | {"tb_found.py": tried.source(models)}})
        # An optimizer steps tensors of the model's shapes, and never imports it.
        lines = tried.requirements if name == "model_step" else []
        fitting["requirements"] += [shlex.quote(line) if " " in line else line for line in lines]
        notes = [*tried.notes(noted), *notes]
    if keep_memory and not any(variables):
        own = [Side(f"{side.spec} {KEEP_MEMORY}", side.label) for side in own]
        notes.append(_MEMORY_KEPT)
    return plan(timed, *sides(own), notes=notes, **_merged(fitting, options))


def _chosen(names: Sequence[str], known: Sequence[str], noun: str) -> list[str]:
    for name in names:
        if name != ALL and name not in known and not (noun == "model" and ":" in name):
            raise InputError(f"There is no {noun} {name}. {suggest(name, known)}")
    return list(known) if ALL in names else list(names)


def torch_sides(
    baseline: str | float,
    version: str | float,
    models: Sequence[str],
    python: str = "",
    variables: Sequence[str] = ("", ""),
) -> tuple[list[Side], dict[str, Any]]:
    """Return the two sides, and the options that give each the libraries that fit its torch."""
    versions = [_torch(typed) for typed in (baseline, version)]
    interpreter = [f"python=={python}"] if python else []
    sides = [
        Side(
            shlex.join([f"torch=={number}", *interpreter, *shlex.split(words)]),
            f"torch=={number} {words}".strip(),
        )
        for number, words in zip(versions, variables, strict=True)
    ]
    needs = {name for model in models if model in MODELS for name in MODELS[model].requirements}
    return sides, {"requirements": ["torchvision", "setuptools", *sorted(needs)], "as_of": _period(versions)}


def _torch(version: str | float) -> str:
    if version != "host":
        return release("torch", version)
    if "torch" not in (installed := host.distributions()):
        raise InputError("The host has no torch. Give a release instead of host.")
    return host.version(installed["torch"])


def _period(versions: list[str]) -> datetime.date | None:
    """Return a day just after the newer release, if that is long ago and the host does not lend it."""
    installed = host.distributions().get("torch")
    wanted = {Version(version.removesuffix(".*")).public for version in versions}
    if installed and Version(host.version(installed)).public in wanted:
        return None
    with contextlib.suppress(RunError):
        dates = [r.date for r in releases("torch", Indexes.of(Settings())) if r.date and r.version.public in wanted]
        newest = datetime.date.fromisoformat(max(dates)) if dates else datetime.date.today()
        if datetime.date.today() - newest > OLD_AFTER:
            return newest + datetime.timedelta(days=14)
    return None


def simplifications(models: Sequence[str]) -> list[str]:
    by_text: dict[str, list[str]] = {}
    for model in dict.fromkeys(models):
        if model in MODELS and MODELS[model].simpler:
            by_text.setdefault(MODELS[model].simpler, []).append(model)
    return [f"Simpler than TorchBench's, for {', '.join(names)}: {text}" for text, names in by_text.items()]


def optimizer_cases(
    models: Sequence[str], optimizers: Sequence[str], flags: Sequence[str], pt2: Sequence[str], torchbench: str = ""
) -> list[Case]:
    """`pt2` names the optimizers whose cases also run compiled."""
    names = list(grid.OPTIMIZERS)
    labels = _chosen(flags, list(dict.fromkeys(f for own in grid.OPTIMIZERS.values() for f in own)), "flag set")
    compiled = _chosen(pt2, names, "optimizer")
    return [
        {"model": model, "optimizer": optimizer, "flags": prefix + label}
        for prefix in ("", grid.COMPILED)
        for model in _chosen(models, model_names(torchbench), "model")
        for optimizer in _chosen(optimizers, names, "optimizer")
        for label in grid.OPTIMIZERS[optimizer]
        if label in labels and (not prefix or optimizer in compiled)
    ]


def flags_to_sweep(
    models: Sequence[str], optimizers: Sequence[str], flags: Sequence[str], pt2: Sequence[str], budget: float
) -> tuple[Sequence[str], list[Note]]:
    """Return the flag sets, and notes on them. No `flags` means all, unless nothing else was chosen either."""
    is_untouched = (list(models), list(optimizers), list(pt2)) == ([FIRST_LOOK_MODEL], [ALL], [])
    if flags or not is_untouched or not 0 < budget < WHOLE_GRID_BUDGET:
        return flags or [ALL], []
    note = f"This is a first look, at the flags {listed(FIRST_LOOK_FLAGS)} only."
    return FIRST_LOOK_FLAGS, [Remark(finding=note, advice="Set flags to all for the others.")]


def optimizer_sweep(
    baseline: str | float, version: str | float, cases: Sequence[Case], python: str = "", **options: Any
) -> Plan:
    models = [case["model"] for case in cases]
    return _plan("optimizer_step", (baseline, version), models, python, cases=cases, **options)


def implementations(
    baseline: str | float, version: str | float, model: str, optimizer: str, python: str = "", **options: Any
) -> Plan:
    """Compare the ways to run one optimizer, within the release under test."""

    def sides(both: list[Side]) -> list[Side]:
        return [Side(both[1].spec, label, {"flags": flags}) for label, flags in IMPLEMENTATIONS.items()]

    options |= {"params": {"model": model, "optimizer": optimizer}, "role": "implementation"}
    return _plan("optimizer_step", (baseline, version), [model], python, sides, **options)


def own_step(
    baseline: str | float,
    version: str | float,
    model: str,
    optimizer: str,
    step: Step,
    python: str = "",
    **options: Any,
) -> Plan:
    """Compare a notebook's `step` with the same when its argument `plain` is true, within the release under test."""

    def sides(both: list[Side]) -> list[Side]:
        return [
            Side(both[1].spec, "the plain step", {"plain": True}),
            Side(both[1].spec, "your step", {"plain": False}),
        ]

    options |= {"params": {"model": model, "optimizer": optimizer, "flags": "default"}, "role": "change"}
    return _plan("optimizer_step", (baseline, version), [model], python, sides, step=step, **options)


def model_cases(models: Sequence[str], tests: Sequence[str], batch_size: int, torchbench: str = "") -> list[Case]:
    return [
        {"model": model, "test": test, "batch_size": 0 if ":" in model else batch_size}
        for model in _chosen(models, model_names(torchbench), "model")
        for test in _chosen(tests, ["train", "eval"], "test")
    ]


def model_sweep(
    baseline: str | float,
    version: str | float,
    cases: Sequence[Case],
    python: str = "",
    variables: Sequence[str] = ("", ""),
    keep_memory: bool = False,
    **options: Any,
) -> Plan:
    models = [case["model"] for case in cases]
    if "notes" not in options:
        options["notes"] = [about_batch(size) for size in {case["batch_size"] for case in cases} if size]
    releases = baseline, version
    return _plan(
        "model_step", releases, models, python, list, variables, cases=cases, keep_memory=keep_memory, **options
    )


def about_batch(size: int) -> str:
    return f"The batch size is {size}, not TorchBench's, wherever a model allows another."


def _merged(fitting: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    merged = fitting | {name: value for name, value in options.items() if value not in (None, "")}
    merged["requirements"] = [
        *fitting["requirements"],
        *Settings.of({"requirements": options.get("requirements")}).requirements,
    ]
    if merged.get("wheelhouse"):
        merged["as_of"] = options.get("as_of")
    return merged
