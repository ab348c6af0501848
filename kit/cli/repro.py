"""Read a ticket, ask, and run it."""

import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from kit import api
from kit.api import Result
from kit.base import owned, progress
from kit.base.errors import InputError
from kit.base.figures import listed
from kit.cli import consent
from kit.engine.workers.folders import chosen_folder
from kit.envs import needs
from kit.envs.indexes import Indexes
from kit.envs.prepared import SideError
from kit.features.scripts import reader as scripts
from kit.features.tickets import gpus, handover, loops
from kit.features.tickets.fetching import ticket_text
from kit.features.tickets.lookup import Lookup
from kit.features.tickets.pinning import pins_that_fit
from kit.features.tickets.probing import Probe
from kit.features.tickets.reading import Reading, about_python, reading_of
from kit.features.tickets.screening import Ends, Screening, change_in, regions_of
from kit.features.tickets.ticket import read_ticket
from kit.inputs.replacing import swaps_in
from kit.model import gate
from kit.model.options import Options
from kit.model.plan import Plan, Step
from kit.model.settings import AUTO_LINES, Settings
from kit.pipeline import requirements, store
from kit.pipeline.advice import about_missing
from kit.pipeline.install_retry import amended
from kit.pipeline.planning import repeat_command
from kit.pipeline.store import RESULT, Out
from kit.report.pages import file_names
from kit.report.watchers import watched


def read(
    source: str, given: list[str], package: str | None, script: str | int | None, options: Mapping[str, Any]
) -> Reading:
    """This installs nothing, and runs nothing."""
    # Bad options stop it before a ticket is fetched.
    chosen_folder(Settings.of(options))
    if len(given) not in (0, 2):
        raise InputError("Give both a good and a bad side after the ticket, or neither.")
    number = int(script) if str(script).isdecimal() else None  # type: ignore[arg-type]
    own = scripts.script_in(Path(str(script))) if script is not None and number is None else None
    lookup = Lookup(Indexes.of(Settings.of(options)))
    text = ticket_text(source)
    ticket = read_ticket(text, package=package, script=own or number, has_sides=bool(given), lookup=lookup)
    chosen = {} if options.get("lines") else {"lines": AUTO_LINES}
    if ticket.memory and ticket.memory.value and not options.get("metric"):
        chosen["metric"] = ticket.memory.value
    judges_memory = Settings.of({**options, **chosen}).judges_memory
    if ticket.script and "lines" in chosen and (ticket.memory or judges_memory):
        sampled, chosen["lines"] = loops.sampled(ticket.script, can_lift=judges_memory)
        ticket = dataclasses.replace(ticket, script=sampled)
    if ticket.script and Settings.of(options).device == "auto" and gpus.is_lacking(ticket.script.source):
        chosen["device"] = "simulated"
    settings = Settings.of({**options, **chosen})
    workload = scripts.from_script(ticket.script, handover.SCRIPT, settings) if ticket.script else None
    return dataclasses.replace(reading_of(ticket, workload, given, settings, lookup), options=chosen)


@api.lists_options
def repro(
    ticket: str | os.PathLike[str],
    good: str | None = None,
    bad: str | None = None,
    *,
    package: str | None = None,
    script: str | int | None = None,
    yes: bool = False,
    out: Out = None,
    check: bool = False,
    fail_on: gate.FailOn = None,
    **options: Unpack[Options],
) -> Result:
    """Measure what a ticket reports: its text, a file, or a GitHub issue's URL. The options are those of `compare`.

    It first shows what it has read, and runs that only with `yes=True` or if you agree when it asks.
    """
    outcomes = gate.outcomes(check, fail_on)
    given = [side for side in (good, bad) if side]
    reading = read(os.fspath(ticket), given, package, script, options)
    consent.show(reading)
    if reading.problems:
        raise InputError("\n".join(reading.problems))
    if out and not Path(out, RESULT).expanduser().exists():
        owned.check(Path(out).expanduser(), (handover.NOTEBOOK, handover.PARAMS))
    if not yes:
        _ask(reading)
    with watched():
        plan, result = _measure(reading, {**options, **reading.options, "cwd": reading.cwd}, out)
    _hand_over(result, plan, reading)
    return api.checked(result, outcomes)


def _ask(reading: Reading) -> None:
    with contextlib.suppress(EOFError):
        for module in reading.unknown_modules if consent.can_ask() else ():
            if name := input(f"Which package gives {module}? Leave it empty if one of the others brings it: ").strip():
                reading.requirements[name] = "given"
    consent.ask("This installs those packages, and runs that script with your rights.")


def _measure(reading: Reading, options: Any, out: Out) -> tuple[Plan, Result]:
    """Compare the two versions that screening picks. If they show no regression and two others do, compare those."""
    assert reading.good and reading.bad
    memory_counts = bool(reading.ticket.memory)
    plan_for = functools.partial(_plan, reading, options)
    probe, screening = Probe(plan_for, api.FEATURES), Screening(plan_for, api.FEATURES, memory_counts)
    choices = [fact.value for fact in reading.choices]
    guess = reading.good.value, reading.bad.value
    if not (ends := _stored_ends(out, reading)):
        quick = probe.first_quick(choices if len(choices) > 2 else guess) if choices else None
        ends = screening.choose(choices, guess, quick)
    plan = _plan(reading, options, ends)
    plan.notes += screening.notes
    result = api.run(plan, out)
    leading = next((one for one in result.main if one.leads), result.main[0])
    if not choices or not leading.has_run or result.verdict in ("regressed", "failed"):
        return plan, result
    change = change_in(leading, regions_of(result.comparisons), memory_counts)
    if change.is_clearly_worse:
        return plan, result
    reserves = [(fact.value, choices[0]) for fact in reading.reserves]
    try:
        others = screening.second_look(ends, change, itertools.filterfalse(probe.is_far_slower, reserves))
    except KeyboardInterrupt:
        raise api.Interrupted(result) from None
    if others is None or result.folder is None:
        return plan, result
    found = "was the worse one" if set(others) == set(ends) else f"was not shown to be better than {ends[1]}"
    note = f"{ends[0]} was tried as the good side first, and {found}."
    progress.status(f"{note} Comparing {others[1]} with {others[0]}")
    plan = _plan(reading, options, others)
    plan.notes += [*screening.notes, note]
    with store.claim(result.folder, ""):
        owned.remove(result.folder, RESULT, *file_names(api.FEATURES.sections))
    return plan, api.run(plan, result.folder)


def _stored_ends(out: Out, reading: Reading) -> Ends | None:
    """Return the sides of the run that `out` holds, since another screening might pick others."""
    if not out or not (path := Path(out, RESULT).expanduser()).exists():
        return None
    sides = {fact.value for fact in (*reading.choices, *reading.reserves)}
    stored = [(step.baseline.spec, step.candidate.spec) for step in store.read(path).plan.steps]
    return next((ends for ends in stored if set(ends) <= sides), None)


def _plan(reading: Reading, options: Any, ends: Ends) -> Plan:
    assert reading.workload
    plan = api.plan(reading.workload, *ends, title=reading.ticket.title, notes=reading.notes, **options)
    step = requirements.adding(plan.steps[0], list(reading.requirements))
    with api.FEATURES.environments() as environments, contextlib.suppress(SideError):
        # A side that cannot be installed fails again in the run, which reports it.
        plain = environments.prepare(step)
        lacking = needs.missing(step.workload, plain.values(), also=reading.providers)
        if published := sorted({reading.providers[module] for module in lacking if module in reading.providers}):
            step = requirements.adding(step, published)
            plain = environments.prepare(step)
            plan.notes.append(f"The sides were also given {listed(published, 12)}, which the script imports.")
        if modules := needs.missing(step.workload, plain.values()):
            raise InputError(about_missing(modules))
        plan.notes += about_python(reading.ticket, plain["candidate"].record.python)
        if requirements.is_built(step):
            pins, notes = pins_that_fit(step, plain, {n: f.value for n, f in reading.ticket.pins.items()}, environments)
            step = requirements.adding(step, pins)
            plan.notes += notes
    plan.steps, plan.reported, plan.from_ticket = [step], reading.reported(*ends), True
    plan.notes += [gpus.SIMULATED] * ("device" in reading.options)
    plan.command = _command(step)
    return plan


def _command(step: Step) -> str:
    """The page carries the script with its replacements made, so this works from the page alone.

    It has a stand-in's path as `./model` or `~/model`, though. Swapping that for itself makes it absolute again.
    """
    paths = {Path(new) for new in swaps_in(step.settings.replace).values() if os.path.isabs(new)}
    swaps = tuple(f"{path}={path}" for path in sorted(paths) if paths.isdisjoint(path.parents) and "=" not in str(path))
    workload = step.workload.model_copy(update={"path": handover.SCRIPT})
    settings = step.settings.model_copy(update={"replace": swaps})
    return repeat_command("compare", [step.model_copy(update={"workload": workload, "settings": settings})])


def _hand_over(result: Result, plan: Plan, reading: Reading) -> None:
    assert result.folder and reading.ticket.script
    amendment = next((comparison.amendment for comparison in result.main if comparison.amendment), None)
    whole = plan.model_copy(update={"steps": [amended(plan.steps[0], amendment)]})
    swaps = [f"{old}={new}" for old, new in swaps_in(plan.steps[0].settings.replace).items()]
    for name, text in handover.files(whole, reading.ticket.script.source, swaps).items():
        # A resumed run must not undo what the user has changed in them.
        if not os.path.lexists(result.folder / name):
            owned.write(result.folder, {name: text})
