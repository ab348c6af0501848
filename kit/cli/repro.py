"""Read a ticket, ask, and run it."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from kit import api
from kit.api import Result
from kit.base import owned
from kit.base.errors import InputError
from kit.engine.workers.folders import chosen_folder
from kit.envs import needs
from kit.envs.prepared import SideError
from kit.features.scripts import reader as scripts
from kit.features.tickets import gpus, handover, loops
from kit.features.tickets.fetching import ticket_text
from kit.features.tickets.pinning import pins_that_fit
from kit.features.tickets.reading import Reading, about_python, reading_of
from kit.features.tickets.ticket import read_ticket
from kit.inputs.replacing import swaps_in
from kit.model import gate
from kit.model.frontend import format_option
from kit.model.options import Options
from kit.model.plan import Plan, Step
from kit.model.settings import AUTO_LINES, Settings
from kit.pipeline import requirements
from kit.pipeline.advice import about_missing
from kit.pipeline.install_retry import amended
from kit.pipeline.planning import repeat_command
from kit.pipeline.store import RESULT, Out
from kit.report.watchers import is_unattended, watched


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
    ticket = read_ticket(ticket_text(source), package=package, script=own or number, has_sides=bool(given))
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
    return dataclasses.replace(reading_of(ticket, workload, given, settings), options=chosen)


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
    print(reading, end="\n\n", file=sys.stdout if _can_ask() else sys.stderr, flush=True)
    if reading.problems:
        raise InputError("\n".join(reading.problems))
    if out and not Path(out, RESULT).expanduser().exists():
        owned.check(Path(out).expanduser(), (handover.NOTEBOOK, handover.PARAMS))
    if not yes:
        _ask(reading)
    with watched():
        plan = _plan(reading, {**options, **reading.options, "cwd": reading.cwd})
        result = api.run(plan, out)
    _hand_over(result, plan, reading)
    return api.checked(result, outcomes)


def _can_ask() -> bool:
    return not is_unattended() or (sys.stdin is not None and sys.stdin.isatty())


def _ask(reading: Reading) -> None:
    warning = "This installs those packages, and perhaps the newest release too, and runs that script with your rights."
    if not _can_ask():
        raise InputError(f"Nothing was installed or run. {warning} To agree, add {format_option('yes', True)}.")
    with contextlib.suppress(EOFError):
        for module in reading.unknown_modules:
            if name := input(f"Which package gives {module}? Leave it empty if one of the others brings it: ").strip():
                reading.requirements[name] = "given"
        if input(f"{warning} Go on? [y/N] ").strip().lower() in ("y", "yes"):
            return
    raise InputError("Nothing was installed or run.")


def _plan(reading: Reading, options: Any) -> Plan:
    assert reading.workload and reading.good and reading.bad
    plan = api.plan(reading.workload, reading.good.value, reading.bad.value, title=reading.ticket.title, **options)
    step = requirements.adding(plan.steps[0], list(reading.requirements))
    with api.FEATURES.environments() as environments, contextlib.suppress(SideError):
        # A side that cannot be installed fails again in the run, which reports it.
        plain = environments.prepare(step)
        if modules := needs.missing(step.workload, plain.values()):
            raise InputError(about_missing(modules))
        plan.notes += about_python(reading.ticket, plain["candidate"].record.python)
        if requirements.is_built(step):
            pins, notes = pins_that_fit(step, plain, {n: f.value for n, f in reading.ticket.pins.items()}, environments)
            step = requirements.adding(step, pins)
            plan.notes += notes
    plan.steps, plan.reported, plan.from_ticket = [step], reading.reported, True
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
