"""Read a stored result as the plan that repeats it. Nothing is installed, written or run."""

import json
import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kit.base import owned
from kit.base.credentials import HIDDEN
from kit.base.errors import InputError
from kit.base.figures import count, listed, printable
from kit.engine.workers.folders import chosen_folder
from kit.features.reruns import files, pinning
from kit.features.reruns.pinning import CheckoutError, NotCarriedError, Pinned
from kit.inputs import sides
from kit.model import frontend
from kit.model.comparison import SIDES, Comparison
from kit.model.frontend import format_option
from kit.model.plan import Plan, Step
from kit.model.result import Result
from kit.model.settings import NEW_FOLDER, Settings
from kit.pipeline.install_retry import amended
from kit.report.pages import REPORT


@dataclass
class Reading:
    earlier: Result
    steps: list[Step] = field(default_factory=list)
    pins: list[list[Pinned]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        """Show all that would be installed and run."""
        blocks = []
        for step, both in zip(self.steps, self.pins, strict=True):
            for side, wanted, held in both:
                lines = [f"Side {side.label}: {side.spec}", *([f"  Arguments: {side.params}"] if side.params else [])]
                lines += [f"  With: {' '.join(map(str, wanted))}"] if wanted else []
                lines += [f"  As far as they are needed: {' '.join(map(str, held))}"] if held else []
                blocks.append("\n".join(lines))
            options = step.settings.model_dump(exclude_defaults=True)
            blocks.append(f"Options: {shlex.join(frontend.flags(options)) or 'none'}")
            blocks += ["Also: the releases between the two, to bisect them"] * step.bisect
            blocks += [f"Case: {json.dumps(case, ensure_ascii=False)}" for case in step.cases if case]
            if words := step.workload.command_line() or shlex.join(step.workload.arguments):
                blocks.append(f"{'Command' if step.workload.command else 'Arguments'}: {words}")
        for workload in (step.workload for step in self.steps):
            for name, text in (files.texts_of(workload) | workload.neighbours).items():
                blocks.append("\n    ".join([f"\n{name}:", *text.expandtabs().splitlines()]))
        blocks += [f"\nNote: {note}" for note in self.notes]
        heading = f"A run of {self.earlier.started[:10]}, with {count(len(self.steps), 'comparison')} to repeat."
        return printable("\n".join([heading, *dict.fromkeys(blocks)]))

    def unpack(self, folder: Path) -> Plan:
        """Write the workloads into the run's folder, and return the plan that runs them from there."""
        distinct: list[dict[str, str]] = []
        steps = []
        for step in self.steps:
            texts = files.texts_of(step.workload)
            distinct += [texts] * (texts not in distinct)
            name = f"workload-{distinct.index(texts) + 1}".removesuffix("-1")
            owned.write(folder, {f"{name}/{file}": text for file, text in texts.items()})
            home = (folder / name).absolute()
            settings = step.settings.model_copy(update={"cwd": step.settings.cwd or str(home)})
            steps.append(
                step.model_copy(update={"workload": files.unpacked(step.workload, home), "settings": settings})
            )
        kept = {name: getattr(self.earlier.plan, name) for name in ("title", "reported")}
        notes = [*self.notes, *self.earlier.plan.notes]
        return Plan(steps=steps, notes=notes, command=f"kit rerun {REPORT}", front=frontend.current(), **kept)


def read(earlier: Result, name: str, options: dict[str, Any]) -> Reading:
    """`options` take the place of the report's."""
    folder = chosen_folder(Settings.of(options))
    given = {option: value for option, value in options.items() if value not in (None, "")}
    reading, lacking = Reading(earlier), []
    if not earlier.plan.steps:
        raise InputError(f"{name} has nothing to repeat: its run failed before it had a plan.")
    for index, step in enumerate(earlier.plan.steps):
        try:
            _add(reading, step.model_copy(update={"index": index}), folder, given)
        except NotCarriedError as error:
            lacking.append(error)
        except (ValueError, LookupError, SyntaxError) as error:
            raise InputError(f"{name} is damaged: {str(error).rstrip('.')}.") from None
    if lacking:
        advice = f"Ask the reporter for what is missing, put it in a folder, and give that with {format_option('cwd')}."
        if any(isinstance(error, CheckoutError) for error in lacking):
            advice = f"In a clone of the project, run the report's own command: {earlier.plan.command}"
        causes = " ".join(dict.fromkeys(map(str, lacking)))
        raise InputError(f"{name} does not carry all that its run needs. {causes} {advice}")
    if HIDDEN in earlier.plan.model_dump_json(include={"steps"}):
        reading.notes.append(f"The report has {HIDDEN} in place of a secret, so the workload may fail without it.")
    reading.notes += ["The signal's claims are measured again, but not labelled."] * bool(earlier.claims)
    reading.notes = list(dict.fromkeys(reading.notes))
    return reading


def _add(reading: Reading, step: Step, folder: Path | None, given: dict[str, Any]) -> None:
    ran = _installed(reading.earlier, step)
    step = amended(step, ran.amendment if ran else None)
    step = step.model_copy(update={"cases": tuple(case | step.elsewhere for case in step.cases)})
    settings = step.settings
    # The source has its replacements made, and the workload has its attachments.
    changes: dict[str, Any] = {"replace": (), "attach": (), "hold": (), "borrow": ()}
    shared = [word for text in settings.requirements for word in sides.split(text)]
    if ran:
        old, new = (reading.earlier.environments[ran.environments[which]] for which in SIDES)
        both = pinning.pinned_sides(step, old, new, folder)
        # The pins say which releases. Only the extras that were asked for are not among them.
        changes["requirements"] = tuple(
            f"{r.name}[{','.join(sorted(r.extras))}]" if r.extras else r.name
            for r in pinning.plain_requirements(shared)
            if sides.name_of(r) in old.packages.keys() & new.packages.keys()
        )
        changes |= {"as_of": None} if old.borrowed or new.borrowed else {}
        changes |= {"device": ran.device} if ran.has_run and ran.device in ("cpu", "simulated") else {}
        if {old.kind, new.kind} != {"built"}:
            reading.notes.append(
                "A side was an environment of the reporter's own. Here its packages come from the index, "
                "by the names and releases that the report records."
            )
    else:
        pinning.check_portable(shared)
        both = [pinning.as_typed(side, folder) for side in (step.baseline, step.candidate)]
        reading.notes.append("The report records no packages for some sides, so those are resolved afresh.")
    for option in ("wheelhouse", "index"):
        place = getattr(settings, option)
        if place and not place.startswith(("http://", "https://")):
            if (found := pinning.find(place.removeprefix("file://"), folder)) is None:
                raise NotCarriedError(f"Its packages came from the local folder {place}.")
            changes[option] = found.as_uri() if option == "index" else str(found)
    _check_paths(reading, step, folder)
    workload = files.restored(step.workload, folder)
    # A workload looks for its attached data in the working folder, which `unpack` then names.
    has_data = any(workload.command or file.name not in workload.neighbours for file in workload.attached)
    changes["cwd"] = None if has_data else NEW_FOLDER
    if has_data and "cwd" not in given:
        reading.notes.append("Both sides run in one new folder, which has the files that the report carries.")
    own = Settings.of(given)
    changes |= {option: getattr(own, option) for option in given}
    ready = {"baseline": both[0].side, "candidate": both[1].side, "settings": settings.model_copy(update=changes)}
    for pinned in both:
        sides.parse(pinned.side.spec)
    reading.steps.append(step.model_copy(update={"workload": workload, **ready}))
    reading.pins.append(both)


def _installed(earlier: Result, step: Step) -> Comparison | None:
    """Return a comparison of the step's own two sides, and not of a follow-up's, that records their packages."""
    own = (step.index, step.baseline.label, step.candidate.label)
    ran = (c for c in earlier.comparisons if (c.step, c.baseline, c.candidate) == own)
    return next((comparison for comparison in ran if len(comparison.environments) == len(SIDES)), None)


def _check_paths(reading: Reading, step: Step, folder: Path | None) -> None:
    """A stand-in is surely read. Any other path among the arguments may be one that the workload writes."""

    def is_absent(text: object) -> bool:
        is_path = isinstance(text, str) and text.startswith(("./", "../", "~/", "/", files.IN_CACHE))
        return is_path and os.path.normpath(str(text)) not in carried and not pinning.find(str(text), folder)

    carried = step.workload.carried()
    if absent := list(filter(is_absent, (swap.partition("=")[2] for swap in step.settings.replace))):
        raise NotCarriedError(f"{step.workload.name} reads the local {listed(absent)}.")
    every = (*step.cases, step.baseline.params, step.candidate.params)
    values = [*(value for params in every for value in params.values()), *step.workload.words()]
    if absent := sorted(set(filter(is_absent, values))):
        reading.notes.append(f"The run names {listed(absent)}, which the report does not carry.")
