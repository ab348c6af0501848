"""What a report says of the machine, the method, and the sides' packages."""

from collections import Counter
from collections.abc import Iterator

from kit.base.figures import count, listed
from kit.model.comparison import SIDES, Comparison
from kit.model.remark import Note, Remark
from kit.model.result import Environment, Machine, Result
from kit.model.section import Table
from kit.report.wording.naming import side_name

MAX_NAMED = 20
METHODS = {
    "forked": "The sides' processes were forked after their imports, and took short turns in random order.",
    "fresh": "The sides' processes were started afresh, and took short turns in random order.",
    "apart": "The sides' processes were forked after their imports, and ran one after the other.",
    "solo": "The sides' processes were started afresh, and ran one after the other.",
    "counted": "torch's operators were counted, and nothing was timed.",
}


def facts(result: Result, comparison: Comparison | None) -> list[tuple[str, str]]:
    """Return the environment block that maintainers ask for."""
    machines = {cell.machine.identity: cell.machine for cell in result.cells if cell.machine}
    stated = [fact for machine in list(machines.values())[:5] or [result.machine] for fact in machine_facts(machine)]
    if comparison and comparison.has_run:
        for which in SIDES:
            side = result.environments[comparison.environments[which]]
            names = [n for n in dict.fromkeys((*side.named, "torch", "numpy", *side.shared)) if n in side.packages]
            lent = set(side.borrowed) & set(side.shared + side.named)
            words = [f"{n} {side.packages[n]}" + (" (the host’s build)" if n in lent else "") for n in names]
            words += [f"{name} at commit {commit}" for name, commit in side.commits.items()]
            words[MAX_NAMED:] = [f"and {len(words) - MAX_NAMED} more"] if words[MAX_NAMED:] else []
            words += [f"the rest as in {side.file}"] if side.file else []
            stated.append((which.capitalize(), ", ".join([f"Python {side.python}", *words])))
        how = f"{device_name(comparison)}, {count(comparison.ranks, 'rank')}"
        threads = comparison.pairs[-1].candidate.threads if comparison.pairs else None
        stated.append(("Ran on", f"{how}, {count(threads, 'thread')}" if threads else how))
        margin = f"A change counts if it is over {100 * comparison.margin:g}%."
        stated.append(("Method", " ".join([*_methods(result), margin])))
    return [*stated, ("Kit", f"perf-repro-kit {result.kit_version}, {result.started[:10]}")]


def device_name(comparison: Comparison) -> str:
    return "a simulated GPU" if comparison.device == "simulated" else comparison.device.upper()


def machine_facts(machine: Machine) -> list[tuple[str, str]]:
    quota = f", quota {machine.quota:g}" if machine.quota else ""
    return [
        ("System", machine.system),
        ("CPU", f"{machine.cpu}, {count(machine.cores, 'core')}{quota}, {machine.memory_gib:g} GiB"),
        ("GPU", f"{', '.join(machine.gpus)}, driver {machine.driver or 'unknown'}" if machine.gpus else "none"),
        *(("Variable", f"{name}={value}") for name, value in machine.variables.items()),
    ]


def _methods(result: Result) -> Iterator[str]:
    """Yield each fact once, with the number of comparisons that it holds for, unless that is all of them."""
    measured = [comparison for comparison in result.main if comparison.method]
    for fact, number in Counter(fact for comparison in measured for fact in _method(comparison)).items():
        share = f"In {number:,} of {len(measured):,} comparisons, "
        yield fact if number == len(measured) else share + fact[0].lower() + fact[1:]


def _method(comparison: Comparison) -> Iterator[str]:
    """Yield a sentence for each fact, so that what several comparisons share is said once."""
    if comparison.region or comparison.regions:
        yield "The script ran as written, in a new process each time, with the sides in random order."
    else:
        yield METHODS[comparison.method or "forked"]
        if any(pair.sliced for pair in comparison.pairs):
            yield "Long calls were paused to let the other side run, which adds up to 10% to both sides' times."
        elif comparison.why_apart:
            yield f"They could not take turns at this workload, because {comparison.why_apart}."
    if comparison.loops:
        yield "As a check, each side also ran by itself in a plain loop."


def differences(result: Result) -> tuple[list[str], list[tuple[str, list[str]]]]:
    """Return the sides, and each package's version on each, for the packages that are not the same on all."""
    sides: dict[str, Environment] = {}
    for comparison in result.main:
        for which, key in comparison.environments.items():
            if len(sides) < 8:
                sides.setdefault(side_name(result, comparison, which), result.environments[key])
    tables = [{"Python": side.python, **side.packages} for side in sides.values()]
    names = dict.fromkeys(name for table in tables for name in table)
    rows = [(name, [table.get(name, "–") for table in tables]) for name in names]
    return list(sides), [(name, versions) for name, versions in rows if len(set(versions)) > 1]


def _files(result: Result) -> list[Environment]:
    """Return an environment for each file that a main comparison's side was built from."""
    keys = (key for comparison in reversed(result.main) for key in comparison.environments.values())
    by_file = {side.file: side for side in map(result.environments.__getitem__, keys) if side.file}
    return list(by_file.values())


def left_out(result: Result) -> Table | None:
    files: dict[tuple[str, str], list[str]] = {}
    for side in _files(result):
        for entry in side.left_out.items():
            files.setdefault(entry, []).append(side.file)
    rows = [[entry, listed(names), reason] for (entry, reason), names in sorted(files.items())]
    return Table(columns={"Entry": "text", "In": "text", "Why": "text"}, rows=rows) if rows else None


def warnings(result: Result) -> list[Note]:
    return [*_choices(result), *_not_carried(result)]


def _choices(result: Result) -> list[str]:
    labels: dict[str, list[str]] = {}
    for comparison in result.main:
        for which, key in comparison.environments.items():
            for choice in result.environments[key].choices:
                labels.setdefault(choice, []).append(getattr(comparison, which))
    return [f"On {listed(list(dict.fromkeys(sides)), 4)}, {choice}." for choice, sides in labels.items()]


def _not_carried(result: Result) -> list[Note]:
    entries = [set(side.left_out) for side in _files(result)]
    every = set().union(*entries)
    if not every:
        return []
    finding = f"{count(len(every), 'item')} could not be carried over: {listed(sorted(every), 6)}."
    if differing := sorted(every - set.intersection(*entries)):
        finding += f" The files also differ in {listed(differing, 8)}, which the sides lack."
        advice = "To measure that too, create both environments and give their folders as the sides."
        return [Remark(finding=finding, advice=advice)]
    return [finding]
