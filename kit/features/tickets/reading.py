"""What was read from a ticket and from where, for the user to check before anything is installed."""

import os
import platform
import re
from dataclasses import dataclass, field
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from kit.base.errors import InputError
from kit.base.figures import amount, columns, printable
from kit.envs import needs
from kit.features.tickets import gpus
from kit.features.tickets.ticket import Found, Ticket
from kit.inputs import sides
from kit.model.frontend import format_option
from kit.model.plan import Reported
from kit.model.settings import NEW_FOLDER, Settings
from kit.model.workload import Workload

NO_SANDBOX = (
    "This is no sandbox: the script has your rights, so it can read, change or delete any of your files, "
    "see your environment variables and use the network."
)
_VERSION = re.compile(r"v?(\d+(\.\d+)*(\.\*|[a-z.+][\w.+]*)?)")


@dataclass(repr=False)
class Reading:
    ticket: Ticket
    workload: Workload | None
    good: Found | None
    bad: Found | None
    # What every side gets, each with what gives it, and the imports that nothing gives a package for.
    requirements: dict[str, str] = field(default_factory=dict)
    unknown_modules: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # The options that the ticket decides, as the user has not.
    options: dict[str, str] = field(default_factory=dict)
    cwd: str = NEW_FOLDER

    @property
    def metric(self) -> Found | None:
        return self.ticket.memory if "metric" in self.options else None

    @property
    def reported(self) -> list[Reported]:
        if not self.ticket.figures:
            return []
        old, new = (float(figure.value) for figure in self.ticket.figures)
        return [Reported(what="The ticket's time", metric="time", baseline=old, candidate=new)] if old and new else []

    def data(self) -> dict[str, Any]:
        ticket = self.ticket
        single = {"package": ticket.package, "good": self.good, "bad": self.bad, "python": ticket.python}
        single["metric"] = self.metric
        return {
            "title": ticket.title,
            "script": self.workload.source if self.workload else None,
            "script_lines": ticket.script_lines,
            "lines": self.workload.lines if self.workload else None,
            **{name: fact._asdict() if fact else None for name, fact in single.items()},
            "versions": [fact._asdict() for fact in ticket.versions],
            "requirements": self.requirements,
            "unknown_modules": self.unknown_modules,
            "pins": {name: fact._asdict() for name, fact in ticket.pins.items()},
            "figures": [fact._asdict() for fact in ticket.figures or ()],
            "cwd": self.cwd,
            "problems": self.problems,
        }

    def __repr__(self) -> str:
        ticket = self.ticket
        read = {"Good": self.good, "Bad": self.bad, "Metric": self.metric}
        rows = [[what, fact.value, _origin(fact)] for what, fact in read.items() if fact]
        rows += [["Install", name, origin] for name, origin in self.requirements.items()]
        rows += [["Unknown import", name, "nothing says which package gives it"] for name in self.unknown_modules]
        rows += [["Pin, if it fits", f"{n}=={f.value}", f"line {f.line}"] for n, f in ticket.pins.items()]
        rows += [["Reported", amount(float(f.value), "s"), _origin(f)] for f in ticket.figures or ()]
        if ticket.python:
            rows.append(["Reporter's Python", ticket.python.value, f"line {ticket.python.line}"])
        parts = [ticket.title, "\n".join(f"  {line}" for line in columns(rows))]
        if self.workload:
            where = ", from lines {}-{} of the ticket".format(*ticket.script_lines) if ticket.script_lines else ""
            numbered = enumerate(self.workload.source.expandtabs().rstrip().split("\n"), 1)
            parts += [f"The script{where}:", "\n".join(f"{n:5}  {line}".rstrip() for n, line in numbered)]
            folder = (
                "a new, empty folder for each side"
                if self.cwd == NEW_FOLDER
                else os.path.abspath(os.path.expanduser(self.cwd))
            )
            parts += [gpus.SIMULATED] * ("device" in self.options)
            parts += [*self.workload.notes, f"It will run in {folder}. {NO_SANDBOX}"]
        return printable("\n\n".join(filter(None, parts)))


def _origin(fact: Found) -> str:
    return f"line {fact.line}: {fact.quote}" if fact.line else "given"


def reading_of(ticket: Ticket, workload: Workload | None, given: list[str], settings: Settings) -> Reading:
    """`given` is the user's good and bad side, or nothing."""
    ends: list[Found | None] = [Found(_side(ticket, text), 0, "given") for text in given]
    ends = ends or [
        fact._replace(value=ticket.package.value + fact.value) if fact and ticket.package else None
        for fact in (ticket.good, ticket.bad)
    ]
    reading = Reading(
        ticket, workload, ends[0], ends[1], problems=list(ticket.problems), cwd=settings.cwd or NEW_FOLDER
    )
    if workload:
        _add_requirements(reading, workload, settings)
    return reading


def _side(ticket: Ticket, text: str) -> str:
    if not (version := _VERSION.fullmatch(text.strip())):
        return text
    if ticket.package is None:
        raise InputError(
            f"The ticket does not say what {text} is a version of. Add {format_option('package', 'NAME')}."
        )
    return f"{ticket.package.value}=={version[1]}"


def _add_requirements(reading: Reading, workload: Workload, settings: Settings) -> None:
    ticket = reading.ticket
    words = [
        sides.parse(text) for text in (*settings.requirements, *(e.value for e in (reading.good, reading.bad) if e))
    ]
    taken = {sides.name_of(requirement) for side in words for requirement in side.requirements}
    wanted = {fact.value: f"line {fact.line}: {fact.quote}" for fact in ticket.installs}
    wanted |= {line: "the script asks for it" for line in workload.requirements if line not in wanted}
    reading.requirements = {line: why for line, why in wanted.items() if sides.name_of(Requirement(line)) not in taken}
    taken |= {sides.name_of(Requirement(line)) for line in wanted}
    modules = needs.third_party(workload)
    installed = needs.packages_of(modules)
    for module in modules:
        package = installed.get(module) or canonicalize_name(module)
        if package in taken:
            continue
        if module in installed or package in ticket.pins:
            origin = "it is installed here" if module in installed else f"line {ticket.pins[package].line} has it"
            reading.requirements[package] = f"the script imports {module}, and {origin}"
        else:
            reading.unknown_modules.append(module)
    if python := _other_python(ticket, words):
        reading.requirements[f"python=={python}"] = "the script's header rules out this Python"


def _other_python(ticket: Ticket, words: list[sides.Words]) -> str | None:
    """The host's Python is kept wherever it may be, since only then can its torch be borrowed."""
    try:
        allowed = SpecifierSet(ticket.script.python or "") if ticket.script else SpecifierSet()
    except InvalidSpecifier:
        return None
    if platform.python_version() in allowed or any(side.python or side.interpreter for side in words):
        return None
    return next((f"3.{minor}" for minor in range(9, 20) if f"3.{minor}.99" in allowed), None)


def about_python(ticket: Ticket, used: str) -> list[str]:
    theirs = ".".join(ticket.python.value.split(".")[:2]) if ticket.python else None
    if theirs is None or used.startswith(f"{theirs}."):
        return []
    return [
        f"The reporter had Python {theirs}. To use that, add {format_option('requirements', [f'python=={theirs}'])}."
    ]
