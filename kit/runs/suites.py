"""Give a suite's steps their cases: one for each benchmark that any side has."""

import contextlib
import difflib

from kit.base import progress
from kit.base.errors import InputError, RunError
from kit.base.figures import listed
from kit.bench import listing, placement
from kit.bench.advice import about_missing
from kit.envs.preparing import Prepared, SideError, prepare
from kit.inputs.selection import selected
from kit.model.comparison import Failure, Which
from kit.model.front import spell
from kit.model.plan import Step
from kit.model.workload import BENCHMARK
from kit.runs import completing

# The packages behind the modules that the kit's own runners import.
_RUNNERS = {"asv_runner": "asv-runner", "pytest": "pytest-benchmark", "pytest_benchmark": "pytest-benchmark"}


def with_cases(steps: list[Step]) -> tuple[list[Step], list[str]]:
    """Return the steps, and notes. A step judges one metric, so benchmarks of memory get steps of their own."""
    first = steps[0]
    measures_memory, broken = _survey(steps)
    names = selected([*measures_memory, *broken], first.settings.select)
    if not names:
        raise _nothing_chosen(first, list(measures_memory), broken)
    notes = [
        f"{label} could not be read, so {spell('select')} has not seen its benchmarks: {failure.cause}."
        for label, failure in broken.items()
        if label not in names
    ]
    if len(names) == 1:
        notes.append(f"The benchmark is {names[0]}.")
    elif first.settings.select:
        notes.append(f"These are the {len(names):,} benchmarks that {spell('select', first.settings.select)} chooses.")
    # asv reads the peak after one call.
    for_memory = {"once": True} | ({} if first.settings.judges_memory else {"metric": "host_memory"})
    whole = []
    for is_memory in (False, True):
        if cases := tuple({BENCHMARK: name} for name in names if measures_memory.get(name, False) == is_memory):
            settings = first.settings.model_copy(update=for_memory if is_memory else {})
            whole += [step.model_copy(update={"cases": cases, "settings": settings}) for step in steps]
    return whole, notes


def check_single(steps: list[Step], what: str) -> None:
    names = list(dict.fromkeys(case[BENCHMARK] for step in steps for case in step.cases))
    if len(names) > 1:
        raise InputError(
            f"{what} follows one benchmark, and there are {len(names):,}: {listed(names)}. "
            f"Choose one with {spell('select')}."
        )


def _survey(steps: list[Step]) -> tuple[dict[str, bool], dict[str, Failure]]:
    """Return whether each benchmark measures memory, and the files that no side could read."""
    found: list[tuple[str, listing.Listing | Failure]] = []
    for step in steps:
        try:
            found += _listings(step)
        except SideError as error:
            # This comes again in the run, which reports it beside the other candidates.
            found.append(((step.baseline if error.failure.side == "baseline" else step.candidate).label, error.failure))
    files = [(label, each) for _, one in found if not isinstance(one, Failure) for label, each in one.items()]
    read = {label for label, each in files if not isinstance(each, Failure)}
    benchmarks = {name: kind for _, each in files if not isinstance(each, Failure) for name, kind in each.items()}
    broken = {label: each for label, each in files if isinstance(each, Failure) and label not in read}
    if not benchmarks:
        failures = [(side, one) for side, one in found if isinstance(one, Failure)]
        failures += [(f"{found[0][0]}, {label}", failure) for label, failure in broken.items()]
        raise _unreadable(steps[0], *failures[0]) if failures else _empty(steps[0])
    return benchmarks, broken


def _listings(step: Step) -> list[tuple[str, listing.Listing | Failure]]:
    with contextlib.ExitStack() as held:

        def prepared(each: Step) -> dict[Which, Prepared]:
            return prepare(each, held)

        step, _ = completing.with_requirements(step, prepared)
        sides = prepared(step)
        progress.status(f"Listing the benchmarks of {step.workload.path}")
        found = listing.benchmarks(step, sides, placement.choose(step, sides).device)
    return [(sides[which].side.label, each) for which, each in found.items()]


def _unreadable(step: Step, where: str, failure: Failure) -> RunError:
    advice = failure.advice
    if module := (failure.missing_module or "").partition(".")[0]:
        is_ours = module in _RUNNERS
        advice = f"Install {_RUNNERS[module]} in that environment." if is_ours else about_missing([module])
    cause = failure.cause.rstrip(".")
    return RunError(f"No benchmark of {step.workload.path} could be listed. On {where}: {cause}. {advice}".strip())


def _empty(step: Step) -> InputError:
    return InputError(
        f"{step.workload.path} has no benchmarks. asv's are functions or methods named time_... or peakmem_..., "
        "and pytest's are tests that take the `benchmark` fixture."
    )


def _nothing_chosen(step: Step, names: list[str], broken: dict[str, Failure]) -> InputError:
    words = step.settings.select
    examples = difflib.get_close_matches(words, names, n=3, cutoff=0)
    unread = f" {listed(list(broken))} could not be read." if broken else ""
    return InputError(
        f"{spell('select', words)} chooses none of the benchmarks. They have names such as {listed(examples)}.{unread}"
    )
