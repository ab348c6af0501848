"""Find which models of a TorchBench checkout can be built on a step's sides, and what must be installed for them.

A model test calls its class's `invoke()`. A model that builds is remembered, and so, for the day, is what could not be
installed.
"""

import datetime
import itertools
import json
import math
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from kit.api import FEATURES
from kit.base import commands, places, progress
from kit.base.digests import digest
from kit.base.errors import InputError, RunError
from kit.base.figures import clipped, count, listed
from kit.base.files import read_text, write_text
from kit.engine import device_selection
from kit.envs import checkouts, host, needs
from kit.envs.prepared import Prepared, SideError
from kit.features.lockfiles.formats import MAX_BYTES, read_listing
from kit.features.tickets.names import distribution
from kit.inputs.sides import name_of
from kit.model.plan import Step
from kit.pipeline.environments import Environments
from kit.pipeline.requirements import adding
from kit.torchbench.workloads.tb_catalog import MODELS

_TRY_MODELS = Path(__file__).with_name("workloads") / "try_models.py"
_TOO_NEW = "This checkout needs a newer torch. For the releases of 2023, check out the commit 08d2fd5c."

Shapes = list[tuple[list[int], str]]
Answer = dict[str, Any]


@dataclass
class Found:
    folder: Path
    shapes: dict[str, Shapes] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    requirements: list[str] = field(default_factory=list)

    def parameters(self, model: str) -> int:
        return sum(math.prod(shape) for shape, _ in self.shapes[model])

    def source(self, models: Sequence[str]) -> str:
        """Return what the workers read as tb_found.py."""
        shapes = {model: self.shapes[model] for model in models if model in self.shapes}
        reasons = {model: self.reasons[model] for model in models if model in self.reasons and model not in MODELS}
        return f"FOLDER = {str(self.folder)!r}\nSHAPES = {shapes!r}\nREASONS = {reasons!r}\n"

    def notes(self, models: Sequence[str]) -> list[str]:
        commit = checkouts.git(self.folder, "rev-parse", "HEAD") if (self.folder / ".git").exists() else ""
        notes = [f"The models are those of a TorchBench checkout{f' at commit {commit[:10]}' if commit else ''}."]
        if own := [model for model in dict.fromkeys(models) if model in MODELS and model not in self.shapes]:
            why = f" {own[0]}: {self.reasons[own[0]]}" if own[0] in self.reasons else ""
            notes.append(f"The checkout cannot build {listed(own, 40)} here, so the kit's own stand in.{why}")
        return notes


def locate(given: str | os.PathLike[str]) -> Path:
    folder = Path(given).expanduser().resolve()
    if not (folder / "torchbenchmark" / "models").is_dir():
        raise InputError(f"{given} is not a TorchBench checkout: it has no torchbenchmark/models.")
    return folder


def models(folder: Path) -> dict[str, Path]:
    files = (
        file for kind in ("canary_models", "models") for file in folder.glob(f"torchbenchmark/{kind}/*/__init__.py")
    )
    return {file.parent.name: file.parent for file in sorted(files)}


def examine(folder: Path, names: Sequence[str], step: Step) -> Found:
    """A model's requirements are installed as it turns out to import them: most list far more than a step needs."""
    search = _Search(folder, step)
    waiting = [name for name in dict.fromkeys(names) if name in search.homes and not search.recall(name)]
    while waiting:
        waiting = search.round(waiting)
    search.found.requirements = sorted(set(search.found.requirements))
    return search.found


class _Search:
    def __init__(self, folder: Path, step: Step) -> None:
        self.step, self.found, self.homes = step, Found(folder), models(folder)
        self.device = device_selection.offered(step.settings.device)
        self.key = str(folder), step.baseline.spec, step.candidate.spec, step.settings.as_of, self.device
        # Finding what can be installed takes minutes, so the answer serves for the rest of the day.
        self.tried = places.cache_folder("torchbench") / f"{digest(self.key, datetime.date.today())}.json"
        installed, refused = json.loads(self.tried.read_text()) if self.tried.exists() else ([], {})
        self.installed: list[str] = installed
        self.refused: dict[str, str] = refused

    def _memo(self, name: str) -> Path:
        """Only a success is kept, since the missing data may have come by the next run."""
        files = [(str(file), file.stat().st_mtime_ns) for file in sorted(self.homes[name].rglob("*.py"))]
        return places.cache_folder("torchbench") / f"{digest(self.key, files)}.json"

    def recall(self, name: str) -> bool:
        if not (memo := self._memo(name)).exists():
            return False
        self.found.shapes[name], requirements = json.loads(memo.read_text())
        self.found.requirements += requirements
        self.installed += [line for line in requirements if line not in self.installed]
        return True

    def round(self, names: list[str]) -> list[str]:
        """Try these models, and install what they lack. Return those that are worth another try."""
        wishes: dict[str, list[str]] = {}
        for name, answer in self._answers(names).items():
            if "shapes" in answer:
                write_text(self._memo(name), json.dumps([answer["shapes"], self.installed]))
                self.recall(name)
                self.found.reasons.pop(name, None)
            elif answer.get("module", "").startswith("torch."):
                self.found.reasons[name] = f"{answer['reason']} {_TOO_NEW}"
            else:
                self.found.reasons[name] = answer["reason"]
                wishes[name] = self._giving(answer.get("module", "").partition(".")[0], name)
        self._install(sorted({line for lines in wishes.values() for line in lines} - self.refused.keys()))
        write_text(self.tried, json.dumps([self.installed, self.refused]))
        for name, lines in wishes.items():
            self.found.reasons[name] += "".join(f" {self.refused[line]}" for line in lines if line in self.refused)
        return [name for name, lines in wishes.items() if set(lines) & set(self.installed)]

    def _answers(self, names: list[str]) -> dict[str, Answer]:
        with FEATURES.environments() as environments, tempfile.TemporaryDirectory() as scratch:
            try:
                side = self._prepared([], environments)
            except SideError as error:
                raise RunError(
                    f"The checkout's models cannot be tried, as a side cannot be installed: {error}"
                ) from None
            progress.status(f"Trying {count(len(names), 'model')} of the checkout: {listed(names)}")
            variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | side.variables
            command = [side.python, _TRY_MODELS, self.found.folder, self.device, scratch, *names]
            done = commands.run(list(map(str, command)), variables)
            if done.returncode:
                raise RunError(f"The checkout's models cannot be tried: {done.stderr.strip()[-400:]}")
            files = {name: Path(scratch, name) for name in names}
            ended = {"reason": "Building it crashed, or took over five minutes."}
            return {name: json.loads(file.read_text()) if file.exists() else ended for name, file in files.items()}

    def _prepared(self, more: list[str], environments: Environments) -> Prepared:
        return environments.prepare(adding(self.step, sorted({*self.installed, *more})))["baseline"]

    def _install(self, lines: list[str]) -> None:
        if not lines:
            return
        try:
            with FEATURES.environments() as environments:
                self._prepared(lines, environments)
            self.installed += lines
        except (SideError, InputError) as error:
            if len(lines) == 1:
                self.refused[lines[0]] = f"{lines[0]} cannot be installed: {clipped(str(error), 160)}"
                return
            # The error usually names the culprit.
            named = [line for line in lines if re.split(r"[<>=~!; ]", line.removeprefix("git+"))[0] in str(error)]
            suspects = named if 0 < len(named) < len(lines) else lines[len(lines) // 2 :]
            self._install([line for line in lines if line not in suspects])
            self._install(suspects)

    def _giving(self, module: str, name: str) -> list[str]:
        """Return what the checkout lists for a module or, if no name fits, all that is left of the model's own list."""
        if not module:
            return []
        root = self.found.folder
        own = _listed(self.homes[name] / "requirements.txt")
        # TorchBench installs all its models together, so one may rely on what another lists.
        patterns = ("", "torchbenchmark/util/framework/*/", "torchbenchmark/models/*/")
        general = [file for pattern in patterns for file in sorted(root.glob(f"{pattern}requirements.txt"))]
        hosts = list(needs.packages_of([module]).values())
        names = {distribution(module), *hosts}
        every = itertools.chain([own], map(_listed, general))
        fitting = next(([line] for lines in every for line, package in lines.items() if package in names), [])
        return [line for line in fitting or hosts or own if line not in self.installed]


def _listed(file: Path) -> dict[str, str]:
    """Return each line of a requirements file with its package. The side says which torch, whatever a model lists."""
    if not file.is_file():
        return {}
    listing = read_listing(file, lambda path: read_text(path, MAX_BYTES))
    wanted: list[Requirement] = [
        requirement for requirement in listing.requirements if name_of(requirement) not in host.TORCH
    ]
    return {str(requirement): name_of(requirement) for requirement in wanted} | dict.fromkeys(listing.urls, "")
