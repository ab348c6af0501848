"""Read a suite as one workload, and give its steps a case for each benchmark."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kit.base.errors import InputError
from kit.features.suites.files import tree_of
from kit.inputs.forms import is_written_for_us
from kit.inputs.harnesses import harness_of
from kit.model.frontend import format_option
from kit.model.plan import Plan, Step
from kit.model.settings import AUTO_LINES, Settings
from kit.model.workload import Workload
from kit.pipeline.environments import Environments
from kit.pipeline.features import Reader


class SuiteReader(Reader):
    def workload(self, source: Any, settings: Settings, arguments: Sequence[str]) -> Workload | None:
        if not (isinstance(source, str | os.PathLike) and _may_be_suite(Path(source).resolve(), settings)):
            return None
        from kit.features.suites import asv, finding

        if (suite := finding.read_suite(Path(source), settings)) is None:
            return None
        for name in ("lines", "replace"):
            if getattr(settings, name):
                raise InputError(f"{format_option(name)} applies to a script, and {source} is a suite.")
        if settings.cwd and asv.RUNNER in suite.runners:
            raise InputError(
                f"As under asv, {source} runs in a new folder on each side. Leave out {format_option('cwd')}."
            )
        if arguments:
            raise InputError(
                f"{source} is a suite, which takes no arguments. Choose benchmarks with {format_option('select')}."
            )
        return suite

    def complete(self, plan: Plan, environments: Environments) -> Plan:
        """Only the sides can say which benchmarks there are, so this builds them and imports the suite's files."""
        steps: list[Step] = []
        notes = list(plan.notes)
        for _, group in itertools.groupby(plan.steps, lambda step: (step.workload, step.baseline, step.settings)):
            alike = list(group)
            if alike[0].workload.form == "suite" and alike[0].cases == ({},):
                from kit.features.suites.cases import with_cases

                alike, chosen = with_cases(alike, environments)
                notes += chosen
            steps += alike
        return plan.model_copy(update={"steps": steps, "notes": notes})


def _may_be_suite(path: Path, settings: Settings) -> bool:
    if path.is_dir() or path.suffix.lower() in (".json", ".jsonc"):
        return True
    if path.suffix.lower() != ".py" or not path.is_file() or settings.lines not in (None, AUTO_LINES):
        return False
    tree = tree_of(path)
    return not is_written_for_us(tree) or harness_of(tree) in ("asv", "pytest-benchmark")
