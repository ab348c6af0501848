"""Plans that sweep TorchBench's optimizers and models across two torch releases."""

import contextlib
import datetime
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from kit.api import plan
from kit.base.errors import InputError, RunError, suggest
from kit.envs import host
from kit.envs.releases import release, releases
from kit.envs.uv import Indexes
from kit.inputs import scripts
from kit.model.plan import Plan
from kit.model.settings import Settings
from kit.model.side import Side
from kit.model.workload import Workload
from kit.torchbench import grid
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

Case = dict[str, Any]
Step = Callable[..., Any]


def workload(name: str, models: Sequence[str], step: Step | None = None) -> Workload:
    """Return a shipped workload, or a notebook's `step` in its place, with all its files and a user's own model."""
    shipped = scripts.read(step or WORKLOADS / f"{name}.py")
    files = {path.name: path.read_text() for path in sorted(WORKLOADS.glob("tb_*.py"))}
    files |= {**scripts.local_sources(WORKLOADS, shipped.source), **shipped.neighbours}
    for model in models:
        if ":" in model:
            files |= scripts.local_sources(Path.cwd(), f"import {model.partition(':')[0]}")
    return shipped.model_copy(update={"path": None, "neighbours": files})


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
    versions = [_torch(each) for each in (baseline, version)]
    interpreter = [f"python=={python}"] if python else []
    sides = [
        Side(
            shlex.join([f"torch=={each}", *interpreter, *shlex.split(words)]),
            f"torch=={each} {words}".strip(),
        )
        for each, words in zip(versions, variables, strict=True)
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
    wanted = {Version(each.removesuffix(".*")).public for each in versions}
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
    models: Sequence[str], optimizers: Sequence[str], flags: Sequence[str], pt2: Sequence[str]
) -> list[Case]:
    """`pt2` names the optimizers whose cases also run compiled."""
    names = list(grid.OPTIMIZERS)
    labels = _chosen(flags, list(dict.fromkeys(f for own in grid.OPTIMIZERS.values() for f in own)), "flag set")
    compiled = _chosen(pt2, names, "optimizer")
    return [
        {"model": model, "optimizer": optimizer, "flags": prefix + label}
        for prefix in ("", grid.COMPILED)
        for model in _chosen(models, list(MODELS), "model")
        for optimizer in _chosen(optimizers, names, "optimizer")
        for label in grid.OPTIMIZERS[optimizer]
        if label in labels and (not prefix or optimizer in compiled)
    ]


def optimizer_sweep(
    baseline: str | float, version: str | float, cases: Sequence[Case], python: str = "", **options: Any
) -> Plan:
    models = [case["model"] for case in cases]
    sides, fitting = torch_sides(baseline, version, models, python)
    return plan(
        workload("optimizer_step", models, options.pop("step", None)), *sides, cases=cases, **_merged(fitting, options)
    )


def implementations(
    baseline: str | float, version: str | float, model: str, optimizer: str, python: str = "", **options: Any
) -> Plan:
    """Compare the ways to run one optimizer, within the release under test."""
    (_, side), fitting = torch_sides(baseline, version, [model], python)
    sides = [Side(side.spec, label, {"flags": flags}) for label, flags in IMPLEMENTATIONS.items()]
    params = {"model": model, "optimizer": optimizer}
    timed = workload("optimizer_step", [model], options.pop("step", None))
    return plan(timed, *sides, params=params, role="implementation", **_merged(fitting, options))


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
    (_, side), fitting = torch_sides(baseline, version, [model], python)
    sides = Side(side.spec, "the plain step", {"plain": True}), Side(side.spec, "your step", {"plain": False})
    params = {"model": model, "optimizer": optimizer, "flags": "default"}
    timed = workload("optimizer_step", [model], step)
    return plan(timed, *sides, params=params, role="change", **_merged(fitting, options))


def model_cases(models: Sequence[str], tests: Sequence[str], batch_size: int) -> list[Case]:
    return [
        {"model": model, "test": test, "batch_size": 0 if ":" in model else batch_size}
        for model in _chosen(models, list(MODELS), "model")
        for test in _chosen(tests, ["train", "eval"], "test")
    ]


def model_sweep(
    baseline: str | float,
    version: str | float,
    cases: Sequence[Case],
    python: str = "",
    variables: Sequence[str] = ("", ""),
    **options: Any,
) -> Plan:
    models = [case["model"] for case in cases]
    sides, fitting = torch_sides(baseline, version, models, python, variables)
    notes = simplifications(models)
    notes += [f"The batch size is {n}, not TorchBench's." for n in {case["batch_size"] for case in cases} if n]
    return plan(
        workload("model_step", models, options.pop("step", None)),
        *sides,
        cases=cases,
        notes=notes,
        **_merged(fitting, options),
    )


def _merged(fitting: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    merged = fitting | {name: value for name, value in options.items() if value not in (None, "")}
    merged["requirements"] = [
        *fitting["requirements"],
        *Settings.of({"requirements": options.get("requirements")}).requirements,
    ]
    if merged.get("wheelhouse"):
        merged["as_of"] = options.get("as_of")
    return merged
