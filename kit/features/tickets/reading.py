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
from kit.base.figures import amount, columns, listed, printable
from kit.envs import needs, wheels
from kit.features.tickets import gpus
from kit.features.tickets.lookup import Lookup
from kit.features.tickets.ticket import Found, Ticket
from kit.inputs import sides
from kit.model.frontend import format_option
from kit.model.plan import Reported
from kit.model.remark import Note, Remark
from kit.model.settings import NEW_FOLDER, Settings
from kit.model.workload import Workload

NO_SANDBOX = (
    "This is no sandbox: the script has your rights, so it can read, change or delete any of your files, "
    "see your environment variables and use the network."
)
MAY_INSTALL = (
    "Each comes with its dependencies. The kit may also install the newest release and, if a side fails, "
    "the dependencies of its day with a Python that suits them, setuptools, or a package that this machine has."
)
_VERSION = re.compile(r"v?(\d+(\.\d+)*(\.\*|[a-z.+][\w.+]*)?)")


@dataclass(repr=False)
class Reading:
    ticket: Ticket
    workload: Workload | None
    good: Found | None
    bad: Found | None
    # The sides to choose from by measuring, oldest first, and one before them. None if the user gave the sides.
    choices: list[Found] = field(default_factory=list)
    reserves: list[Found] = field(default_factory=list)
    # What every side gets, each with what gives it, and the imports that nothing gives a package for.
    requirements: dict[str, str] = field(default_factory=dict)
    unknown_modules: list[str] = field(default_factory=list)
    # The published package of each further import. It is installed only if the sides do not bring that module.
    providers: dict[str, str] = field(default_factory=dict)
    # The packages that have no wheel.
    builds: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # The options that the ticket decides, as the user has not.
    options: dict[str, str] = field(default_factory=dict)
    cwd: str = NEW_FOLDER

    @property
    def metric(self) -> Found | None:
        return self.ticket.memory if "metric" in self.options else None

    def reported(self, good: str, bad: str) -> list[Reported]:
        """Return the reporter's times for these sides."""
        ticket, package = self.ticket, self.ticket.package.value if self.ticket.package else ""
        own = [ticket.times.get(side.removeprefix(package)) for side in (good, bad)]
        figures = own if self.choices and ticket.times else ticket.figures or [None, None]
        old, new = (float(figure.value) if figure else 0 for figure in figures)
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
            "choices": [fact._asdict() for fact in self.choices],
            "reserves": [fact._asdict() for fact in self.reserves],
            "requirements": self.requirements,
            "providers": self.providers,
            "builds": self.builds,
            "unknown_modules": self.unknown_modules,
            "pins": {name: fact._asdict() for name, fact in ticket.pins.items()},
            "figures": [fact._asdict() for fact in ticket.figures or ()],
            "cwd": self.cwd,
            "problems": self.problems,
        }

    def __repr__(self) -> str:
        ticket = self.ticket
        rows = [["Measure", fact.value, _origin(fact)] for fact in self.choices]
        rows += [["If those are alike", fact.value, _origin(fact)] for fact in self.reserves]
        read = {} if self.choices else {"Good": self.good, "Bad": self.bad}
        rows += [[what, fact.value, _origin(fact)] for what, fact in (read | {"Metric": self.metric}).items() if fact]
        rows += [["Install", name, origin] for name, origin in self.requirements.items()]
        rows += [
            ["Install, if missing", name, f"the script imports {module}, which its published wheel has"]
            for module, name in self.providers.items()
        ]
        rows += [["Build from source", name, "it has no wheel, so this can take many minutes"] for name in self.builds]
        rows += [["Unknown import", name, "nothing says which package gives it"] for name in self.unknown_modules]
        rows += [["Pin, if it fits", f"{n}=={f.value}", f"line {f.line}"] for n, f in ticket.pins.items()]
        rows += [["Reported", amount(float(f.value), "s"), _origin(f)] for f in ticket.figures or ()]
        if ticket.python:
            rows.append(["Reporter's Python", ticket.python.value, f"line {ticket.python.line}"])
        parts = [ticket.title, "\n".join(f"  {line}" for line in columns(rows))]
        if self.choices and self.good and self.bad:
            guess = f"{self.good.value} is taken as good and {self.bad.value} as bad"
            parts.append(f"The figures will say which is good and which is bad. If they cannot, {guess}.")
        parts += [*self.notes, MAY_INSTALL] if self.good and self.bad else []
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


def reading_of(
    ticket: Ticket, workload: Workload | None, given: list[str], settings: Settings, lookup: Lookup
) -> Reading:
    """`given` is the user's good and bad side, or nothing."""

    def as_side(fact: Found) -> Found:
        return fact._replace(value=(ticket.package.value if ticket.package else "") + fact.value)

    ends: list[Found | None] = [Found(_side(ticket, text), 0, "given") for text in given]
    ends = ends or [as_side(fact) if fact else None for fact in (ticket.good, ticket.bad)]
    reading = Reading(
        ticket, workload, ends[0], ends[1], problems=list(ticket.problems), cwd=settings.cwd or NEW_FOLDER
    )
    if not given and ticket.good:
        choices = _with_start_of_series(ticket, lookup)
        reading.choices, reading.reserves = list(map(as_side, choices)), list(map(as_side, ticket.reserves))
        reading.notes += ticket.notes
    if workload:
        _add_requirements(reading, workload, settings, lookup)
    if workload and not reading.problems:
        _choose_python(reading, settings, lookup)
    return reading


def _with_start_of_series(ticket: Ticket, lookup: Lookup) -> list[Found]:
    """A ticket that blames "2.1" may be older than the 2.1.1 that mended it."""
    bad, package = ticket.bad, ticket.package
    first = lookup.first_of(Requirement(package.value).name, bad.value) if bad and package else None
    if not (bad and first and bad in ticket.choices):
        return ticket.choices
    place = ticket.choices.index(bad)
    return [*ticket.choices[:place], bad._replace(value=first), *ticket.choices[place:]]


def _side(ticket: Ticket, text: str) -> str:
    if not (version := _VERSION.fullmatch(text.strip())):
        return text
    if ticket.package is None:
        raise InputError(
            f"The ticket does not say what {text} is a version of. Add {format_option('package', 'NAME')}."
        )
    return f"{ticket.package.value}=={version[1]}"


def _add_requirements(reading: Reading, workload: Workload, settings: Settings, lookup: Lookup) -> None:
    ticket = reading.ticket
    words = [
        sides.parse(text) for text in (*settings.requirements, *(e.value for e in (reading.good, reading.bad) if e))
    ]
    taken = {sides.name_of(requirement) for side in words for requirement in side.requirements}
    wanted = {fact.value: f"line {fact.line}: {fact.quote}" for fact in ticket.installs}
    wanted |= {line: "the script asks for it" for line in workload.requirements if line not in wanted}
    reading.requirements = {line: why for line, why in wanted.items() if sides.name_of(Requirement(line)) not in taken}
    taken |= {sides.name_of(Requirement(line)) for line in wanted}
    modules = sorted({*needs.third_party(workload), *ticket.modules})
    installed = needs.packages_of(modules)
    for module in modules:
        package = installed.get(module) or canonicalize_name(module)
        if package in taken:
            continue
        if module in installed or package in ticket.pins:
            origin = "it is installed here" if module in installed else f"line {ticket.pins[package].line} has it"
            reading.requirements[package] = f"the script imports {module}, and {origin}"
        elif published := lookup.provider(
            module, workload.source, [*sorted({*taken, *installed.values()}), *ticket.pins]
        ):
            reading.providers |= {} if published in taken else {module: published}
        else:
            reading.unknown_modules.append(module)


def _choose_python(reading: Reading, settings: Settings, lookup: Lookup) -> None:
    """Choose one Python for all the sides. A further version that it has no wheels for is left out."""
    assert reading.good and reading.bad
    further = [fact for fact in (*reading.choices, *reading.reserves) if fact not in (reading.good, reading.bad)]
    every = [sides.parse(fact.value) for fact in (reading.good, reading.bad, *further)]
    shared = [sides.parse(text) for text in settings.requirements]
    if any(words.interpreter or words.host or words.listing for words in every) or any(w.python for w in every):
        return
    theirs = _reporters_python(reading.ticket)
    given = [".".join(words.python.removesuffix("t").split(".")[:2]) for words in shared if words.python][-1:]
    allowed = [python for python in wheels.in_order(theirs) if _header_allows(reading.ticket, python)]
    candidates = given or ([wheels.HOST] if settings.borrow or not allowed else allowed)
    python, builds = wheels.PythonChoice(candidates[0], [[] for _ in every])
    if lookup.sources and all(words.requirements for words in every):
        common = [*reading.requirements, *reading.providers.values()]
        common += [str(requirement) for words in shared for requirement in words.requirements]
        common = [line for line in common if not Requirement(line).url]
        wanted = [[*(_exact(r, lookup) for r in words.requirements if not r.url), *common] for words in every]
        python, builds = wheels.choose_python(wanted, lookup.sources, candidates)
    if python != wheels.HOST and not given:
        why = "the script's header rules out" if wheels.HOST not in allowed else "there are no wheels for"
        reading.requirements[f"python=={python}"] = f"{why} Python {wheels.HOST}"
        reading.notes.append(f"Python {python} is used, because {why} Python {wheels.HOST}.")
        if reading.workload and "torch" in reading.workload.modules():
            reading.notes.append("The host's torch cannot be borrowed there, so one is downloaded: gigabytes, perhaps.")
    reading.builds = sorted({*builds[0], *builds[1]})
    if unfit := [fact for fact, own in zip(further, builds[2:], strict=True) if set(own) - set(reading.builds)]:
        reading.choices = [fact for fact in reading.choices if fact not in unfit]
        reading.reserves = [fact for fact in reading.reserves if fact not in unfit]
        names = listed([fact.value for fact in unfit])
        reading.notes.append(f"Not measured, for want of wheels for Python {python}: {names}.")


def _exact(requirement: Requirement, lookup: Lookup) -> str:
    """With builds turned off, uv would go back to any older release that has a wheel."""
    specifier = str(requirement.specifier)
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{requirement.name}{extras}{lookup.exact(requirement.name, specifier) if specifier else ''}"


def _header_allows(ticket: Ticket, python: str) -> bool:
    try:
        allowed = SpecifierSet(ticket.script.python or "") if ticket.script else SpecifierSet()
    except InvalidSpecifier:
        return True
    return (platform.python_version() if python == wheels.HOST else f"{python}.99") in allowed


def _reporters_python(ticket: Ticket) -> str | None:
    return ".".join(ticket.python.value.split(".")[:2]) if ticket.python else None


def about_python(ticket: Ticket, used: str) -> list[Note]:
    theirs = _reporters_python(ticket)
    if theirs is None or used.startswith(f"{theirs}."):
        return []
    if theirs not in wheels.in_order():
        return [f"The reporter had Python {theirs}, which the kit does not measure on."]
    advice = f"To use that, add {format_option('requirements', [f'python=={theirs}'])}."
    return [Remark(finding=f"The reporter had Python {theirs}.", advice=advice)]
