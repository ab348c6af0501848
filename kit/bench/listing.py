"""Ask each side which benchmarks a suite has. That can depend on the release, so only the sides can say."""

import contextlib

from kit.bench import failures
from kit.bench.bench import Bench
from kit.envs.preparing import Prepared, SideError
from kit.model.comparison import SIDES, Failure, Which
from kit.model.plan import Step
from kit.worker.messages import ListBenchmarks, Listed, Raised, Ready

# For each file: whether each of its benchmarks measures memory, or why the file could not be read.
Listing = dict[str, dict[str, bool] | Failure]


def benchmarks(step: Step, prepared: dict[Which, Prepared], device: str) -> dict[Which, Listing | Failure]:
    found: dict[Which, Listing | Failure] = {}
    with contextlib.closing(Bench(step, prepared, device)) as bench, contextlib.ExitStack() as held:
        teams = {which: bench.launchers[which].start_fresh(1) for which in SIDES}
        for which, team in teams.items():
            held.callback(team.dismiss)
            try:
                team.collect(Ready, "imports")
                team.send(ListBenchmarks())
            except SideError as error:
                found[which] = error.failure
        for which in teams.keys() - found.keys():
            try:
                listed = teams[which].collect(Listed, "imports")[0]
            except SideError as error:
                found[which] = error.failure
                continue
            broken = {label: failures.from_error(Raised(*fields), "imports") for label, fields in listed.errors.items()}
            found[which] = {**listed.benchmarks, **broken}
    return {which: found[which] for which in SIDES}
