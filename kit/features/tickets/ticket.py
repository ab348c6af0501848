"""A ticket's text becomes a script, a package and two versions, or the reasons why it does not."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError
from kit.base.figures import count, listed
from kit.features.scripts.install_lines import index_requirement, shortened
from kit.features.scripts.pasted import Script
from kit.features.tickets.code import Code, Piece, read_code
from kit.features.tickets.dumps import Entry, read_dumps, read_installs
from kit.features.tickets.lookup import Lookup
from kit.features.tickets.memory import read_memory
from kit.features.tickets.mentions import Mention, sentences
from kit.features.tickets.page import Found, Page
from kit.features.tickets.subject import Evidence
from kit.features.tickets.variants import merged
from kit.features.tickets.versions import Versions, time_of
from kit.model.frontend import format_option

__all__ = ["Found", "Ticket", "read_ticket"]

MAX_LISTED = 10


@dataclass(frozen=True)
class Ticket:
    title: str
    script: Script | None
    script_lines: tuple[int, int] | None
    # A distribution's name, with extras if the ticket installs it so.
    package: Found | None
    # The versions to measure, oldest first, as specifiers such as ==2.2.6, ==4.50.* and <4.25.
    choices: list[Found]
    # Those to measure only if none of them is worse than another.
    reserves: list[Found]
    # The first guess among the choices. Measuring overrules it.
    good: Found | None
    bad: Found | None
    # Every version of the package that the ticket names.
    versions: list[Found]
    # The other packages: their versions in the reporter's dumps, and what the ticket installs.
    pins: dict[str, Found]
    installs: list[Found]
    python: Found | None
    # The reporter's good and bad time, in seconds.
    figures: tuple[Found, Found] | None
    # The reporter's time for each choice that has one.
    times: dict[str, Found]
    # What its script for either version imports.
    modules: list[str]
    notes: list[str]
    # Its complaint about memory. The value is the metric that decides it, or empty if no single one does.
    memory: Found | None
    # Why it cannot be run as it stands. Each names the argument that settles it.
    problems: list[str]


def read_ticket(
    text: str,
    *,
    package: str | None = None,
    script: int | Script | None = None,
    has_sides: bool = False,
    lookup: Lookup | None = None,
) -> Ticket:
    """Read a ticket of at most 1 MiB. With `has_sides`, it need not say which package or versions it is about.

    `script` picks one of its scripts by number, or is one to use instead.
    """
    page, index = Page(text), lookup or Lookup()
    code = read_code(page)
    own = script if isinstance(script, Script) else None
    choices = _choices(page, code, None if isinstance(script, Script) else script)
    piece = choices[0] if len(choices) == 1 and not own else None
    entries = read_dumps(page, code.lines)
    installs = _installs(page, piece)
    given = index_requirement(package) if package else None
    name: str | None = canonicalize_name(given.name) if given else None
    prose = list(sentences(page, {entry.line for entry in entries}, code.lines))
    modules = {module: piece.first for piece in choices for module in piece.third_party[:100]}
    sources = {module: piece.script.source for piece in choices for module in piece.third_party}
    evidence = Evidence(page, prose, entries, installs, modules, name, sources, index)

    subjects = [name] if name else evidence.subjects()
    name = subjects[0] if len(subjects) == 1 and (given or not package) else None
    mentions = evidence.versions_of(name, bool(given) or evidence.bare_owner in (name, None)) if name else []
    sides = evidence.choices_in(mentions, functools.partial(index.exists, name or ""))
    if name and not own and len(choices) == 2:
        piece = _for_each_version(page, choices, mentions, name)
    versions = [page.found(typed, line) for typed, line in _first_lines(mentions).items()]

    problems = [] if piece or own else [_script_problem(code, choices, name, versions)]
    if package and not given:
        problems.append(
            f"{shortened(package)!r} is not a package's name. Give one with {format_option('package', 'NAME')}."
        )
    elif not has_sides and not name:
        problems.append(_package_problem(evidence, subjects))
    elif not has_sides and name and not sides.guess:
        problems.append(_sides_problem(name, versions))
    timed = evidence.timings.of(mentions)
    times = {choice.found(page).value: time for choice in sides.choices if (time := time_of(choice, timed))}
    good, bad = (choice.found(page) for choice in sides.guess) if sides.guess else (None, None)
    chosen, figures = piece.script if piece else own, _figures(evidence, times, good, bad)
    left_out = listed([str(mention) for mention in sides.left_out], MAX_LISTED)
    return Ticket(
        title=page.title,
        script=chosen,
        script_lines=(piece.first, piece.last) if piece else None,
        package=_package(name, given, evidence, installs) if name else None,
        choices=[choice.found(page) for choice in sides.choices],
        reserves=[choice.found(page) for choice in sides.reserves],
        good=good,
        bad=bad,
        versions=versions,
        pins=_pins(page, evidence.entries, name, sides),
        installs=_others(installs, name),
        python=_python(page, entries, evidence.mentions),
        figures=figures,
        times=times,
        modules=piece.third_party if piece and len(choices) == 2 else [],
        notes=[f"Not measured, as one too many or on no index: {name} {left_out}."] if left_out else [],
        memory=read_memory(page, evidence.opening, chosen.source if chosen else "", has_times=bool(figures)),
        problems=problems,
    )


def _choices(page: Page, code: Code, number: int | None) -> list[Piece]:
    if number is None:
        posts = ([piece for piece in code.scripts if start < piece.first <= stop] for start, stop, _ in page.posts)
        return next(filter(None, posts), [])
    if not 1 <= number <= len(code.scripts):
        has = f"the ticket has {count(len(code.scripts), 'runnable script')}"
        advice = _numbered(code) or f"Give your own with {format_option('script', 'FILE')}"
        raise InputError(f"There is no {format_option('script', number)}: {has}. {advice}.")
    return [code.scripts[number - 1]]


def _for_each_version(page: Page, pieces: list[Piece], mentions: list[Mention], package: str) -> Piece | None:
    """Merge two scripts if each stands under a version of its own, or names one in its comments."""
    labelled, start = [], page.title_line
    for piece in pieces:
        near = [mention for mention in mentions if mention.sentence and start < mention.line <= piece.last]
        # The nearest line above it, or else its first comment with a version.
        line = max((m.line for m in near if m.line < piece.first), default=0)
        line = min((m.line for m in near if m.line >= piece.first), default=line)
        if len(versions := {mention.version for mention in near if mention.line == line}) != 1:
            return None
        labelled.append((versions.pop(), piece))
        start = piece.last
    (before, old), (since, new) = sorted(labelled, key=lambda entry: entry[0])
    if before == since:
        return None
    script = merged(old.script, new.script, package, since)
    return Piece(script, pieces[0].first, pieces[1].last, new.author, modules=old.modules | new.modules)


def _numbered(code: Code) -> str:
    shown = enumerate(code.scripts[:MAX_LISTED], 1)
    return "; ".join(f"{format_option('script', number)} is {piece.describe()}" for number, piece in shown)


def _script_problem(code: Code, choices: list[Piece], name: str | None, versions: list[Found]) -> str:
    if choices:
        return f"The ticket has {len(code.scripts)} runnable scripts. Choose one: {_numbered(code)}."
    said = ["The ticket has no runnable script.", *code.misses[:3], f"Give one with {format_option('script', 'FILE')}."]
    if name:
        said.append(f"It is about {name}, and names {_versions(versions)}.")
    return " ".join(said)


def _versions(versions: list[Found]) -> str:
    return listed([version.value for version in versions], MAX_LISTED) or "no version"


def _package_problem(evidence: Evidence, subjects: list[str]) -> str:
    said = ["The ticket does not single out the package that got slower."]
    if names := list(dict.fromkeys(filter(None, [*subjects, evidence.repository, *evidence.imported]))):
        said.append(f"The choices are {listed(names, MAX_LISTED)}.")
    if modules := [shortened(module, 40) for module in evidence.unknown_modules]:
        said.append(f"Its script imports {listed(modules, MAX_LISTED)}, and an import name is not a package name.")
    if versions := list(_first_lines([mention for mention in evidence.mentions if not mention.owner])):
        said.append(f"It names the versions {listed(versions, MAX_LISTED)}.")
    return " ".join([*said, f"Name the package with {format_option('package', 'NAME')}."])


def _sides_problem(name: str, versions: list[Found]) -> str:
    return (
        f"The ticket does not say which versions of {name} to compare. It names {_versions(versions)}. "
        f"Give GOOD and BAD after the ticket, as in '{name}==OLD' '{name}==NEW'."
    )


def _first_lines(mentions: list[Mention]) -> dict[str, int]:
    lines: dict[str, int] = {}
    for mention in sorted(mentions, key=lambda mention: (mention.version, mention.line)):
        lines.setdefault(str(mention), mention.line)
    return lines


def _installs(page: Page, piece: Piece | None) -> list[Found]:
    """What others install in their comments is for their own scripts."""
    authors = {page.posts[0].author, piece.author if piece else ""}
    installs = [install for install in read_installs(page) if page.authors[install.line - 1] in authors]
    if piece:
        seen = {install.value for install in installs}
        installs += [page.found(line, piece.first) for line in piece.script.requirements if line not in seen]
    return installs


def _package(name: str, given: Requirement | None, evidence: Evidence, installs: list[Found]) -> Found:
    source = Found(name, 0, "given") if given else evidence.source_of(name)
    own = [given] if given and given.extras else [Requirement(install.value) for install in installs]
    extras = sorted(
        {extra for requirement in own if canonicalize_name(requirement.name) == name for extra in requirement.extras}
    )
    return source._replace(value=f"{name}[{','.join(extras)}]") if extras else source


def _others(installs: list[Found], package: str | None) -> list[Found]:
    """A package that is installed in two ways is asked for by its name alone."""
    by_name = defaultdict(list)
    for install in installs:
        by_name[str(canonicalize_name(Requirement(install.value).name))].append(install)
    return [
        same_name[0] if len({install.value for install in same_name}) == 1 else same_name[0]._replace(value=name)
        for name, same_name in by_name.items()
        if name != package
    ]


def _pins(page: Page, entries: list[Entry], package: str | None, sides: Versions) -> dict[str, Found]:
    """Where two dumps disagree, the one of the bad version counts, or else neither."""
    bad = sides.guess[1].mention if sides.guess else None
    bad_dumps = {entry.dump for entry in entries if bad and entry.name == package and bad.covers(entry.version)}
    by_name = defaultdict(list)
    for entry in entries:
        by_name[entry.name].append(entry)
    pins = {}
    for name, same_name in by_name.items():
        same_name = [entry for entry in same_name if entry.dump in bad_dumps] or same_name
        if name != package and len({entry.version.public for entry in same_name}) == 1:
            pins[name] = page.found(str(same_name[0].version), same_name[0].line)
    return pins


def _python(page: Page, entries: list[Entry], mentions: list[Mention]) -> Found | None:
    dumped = [(entry.version, entry.line) for entry in entries if entry.name == "python"]
    named = [
        (mention.version, mention.line)
        for mention in mentions
        if mention.owner == "python" and mention.operator in ("", "==")
    ]
    for source in (dumped, named):
        own = [
            (version, line) for version, line in source if page.by_reporter(line) and re.match(r"[23]\.", str(version))
        ]
        if len({version.release[:2] for version, _ in own}) == 1:
            return page.found(own[0][0].base_version, own[0][1])
    return None


def _figures(
    evidence: Evidence, times: dict[str, Found], good: Found | None, bad: Found | None
) -> tuple[Found, Found] | None:
    figures = None
    if good and bad and good.value in times and bad.value in times:
        figures = times[good.value], times[bad.value]
    elif not times:
        figures = evidence.timings.before_and_after()
    return figures if figures and float(figures[0].value) < float(figures[1].value) else None
