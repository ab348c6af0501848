"""Give a suite's steps their cases: one for each benchmark that any side has."""

import difflib

from kit.base import progress
from kit.base.errors import InputError, RunError
from kit.base.figures import listed
from kit.envs.prepared import SideError
from kit.features.suites import listing
from kit.features.suites.selection import selected
from kit.model.comparison import Failure
from kit.model.frontend import format_option
from kit.model.plan import Step
from kit.model.workload import BENCHMARK
from kit.pipeline import requirements
from kit.pipeline.advice import about_missing
from kit.pipeline.environments import Environments

# The packages behind the modules that the kit's own runners import.
_RUNNERS = {"asv_runner": "asv-runner", "pytest": "pytest-benchmark", "pytest_benchmark": "pytest-benchmark"}


def with_cases(steps: list[Step], environments: Environments) -> tuple[list[Step], list[str]]:
    """Return the steps, and notes. A step judges one metric, so benchmarks of memory get steps of their own."""
    first = steps[0]
    measures_memory, broken = _survey(steps, environments)
    names = selected([*measures_memory, *broken], first.settings.select)
    if not names:
        raise _nothing_chosen(first, list(measures_memory), broken)
    if len(names) > 1 and (first.bisect or steps[-1].fixes):
        raise InputError(
            f"{'A bisection' if first.bisect else 'A check of a fix'} follows one benchmark, and there are "
            f"{len(names):,}: {listed(names)}. Choose one with {format_option('select')}."
        )
    notes = [
        f"{label} could not be read, so {format_option('select')} has not seen its benchmarks: {failure.cause}."
        for label, failure in broken.items()
        if label not in names
    ]
    if len(names) == 1:
        notes.append(f"The benchmark is {names[0]}.")
    elif first.settings.select:
        notes.append(
            f"These are the {len(names):,} benchmarks that {format_option('select', first.settings.select)} chooses."
        )
    # asv reads the peak after one call.
    for_memory = {"once": True} | ({} if first.settings.judges_memory else {"metric": "host_memory"})
    whole = []
    for is_memory in (False, True):
        if cases := tuple({BENCHMARK: name} for name in names if measures_memory.get(name, False) == is_memory):
            settings = first.settings.model_copy(update=for_memory if is_memory else {})
            whole += [step.model_copy(update={"cases": cases, "settings": settings}) for step in steps]
    return whole, notes


def _survey(steps: list[Step], environments: Environments) -> tuple[dict[str, bool], dict[str, Failure]]:
    """Return whether each benchmark measures memory, and the files that no side could read."""
    listings: list[tuple[str, listing.Listing | Failure]] = []
    for step in steps:
        try:
            listings += _listings(step, environments)
        except SideError as error:
            # This comes again in the run, which reports it beside the other candidates.
            listings.append(
                ((step.baseline if error.failure.side == "baseline" else step.candidate).label, error.failure)
            )
    files = [
        (label, contents) for _, one in listings if not isinstance(one, Failure) for label, contents in one.items()
    ]
    read = {label for label, contents in files if not isinstance(contents, Failure)}
    benchmarks = {
        name: kind for _, contents in files if not isinstance(contents, Failure) for name, kind in contents.items()
    }
    broken = {label: failure for label, failure in files if isinstance(failure, Failure) and label not in read}
    if not benchmarks:
        failures = [(side, one) for side, one in listings if isinstance(one, Failure)]
        failures += [(f"{listings[0][0]}, {label}", failure) for label, failure in broken.items()]
        raise _unreadable(steps[0], *failures[0]) if failures else _empty(steps[0])
    return benchmarks, broken


def _listings(step: Step, environments: Environments) -> list[tuple[str, listing.Listing | Failure]]:
    step, _ = requirements.inferred(step, environments)
    sides = environments.prepare(step)
    progress.status(f"Listing the benchmarks of {step.workload.path}")
    by_side = listing.benchmarks(step, sides, environments.choose_device(step).device)
    return [(sides[which].side.label, contents) for which, contents in by_side.items()]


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
        f"{format_option('select', words)} chooses none of the benchmarks. "
        f"They have names such as {listed(examples)}.{unread}"
    )
