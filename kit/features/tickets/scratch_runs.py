"""Runs that only help to choose a ticket's sides, and are not kept."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kit.model.plan import Plan, Step
from kit.pipeline import store
from kit.pipeline.features import Features
from kit.pipeline.run import Run


@contextlib.contextmanager
def scratch_run(plan: Plan, features: Features) -> Iterator[tuple[Run, Step]]:
    """Give a run in a temporary folder, and the plan's first step cut down to its verdict."""
    with tempfile.TemporaryDirectory() as folder, features.environments() as environments:
        for reader in features.readers:
            plan = reader.complete(plan, environments)
        run = Run(store.new_result(plan, plan.digest()), Path(folder), environments, None, features.count)
        try:
            yield run, plan.steps[0].model_copy(update={"depth": "verdict"})
        finally:
            run.end_workers()
