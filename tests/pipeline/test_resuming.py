"""An output folder never passes off old samples as new, and never loses sound ones."""

from pathlib import Path

import planted
import pytest
import simulated

import kit
from kit.envs.prepared import SideError
from kit.model.comparison import Failure
from kit.model.plan import Plan
from kit.pipeline.resuming import reopened


def test_a_finished_run_is_not_repeated_for_other_code(house):
    wheel = planted.wheel(Path("dist"), "3.0", planted.SLOW)
    assert kit.compare("slow.py", "toy==1.0", wheel, out="out", explain=False).verdict == "regressed"
    planted.wheel(Path("dist"), "3.0", planted.FAST)
    with pytest.raises(kit.InputError, match="have changed since"):
        kit.compare("slow.py", "toy==1.0", wheel, out="out", explain=False)


def test_samples_outlive_a_failed_install(house, monkeypatch):
    def compare(budget):
        return kit.compare("slow.py", "toy==1.0", "toy==1.1", out="out", budget=budget).main[0]

    def unreachable(*_):
        raise SideError(Failure(side="baseline", kind="install", cause="no index"))

    first = compare(0.1).pairs
    with monkeypatch.context() as patch:
        patch.setattr("kit.pipeline.environments.prepare", unreachable)
        assert compare(0.2).verdict == "failed"
    assert compare(0.3).pairs[: len(first)] == first


def test_a_suite_whose_benchmarks_have_other_names_is_not_resumed():
    earlier = simulated.result([{"benchmark": "read(a.csv)"}])
    suite = earlier.plan.steps[0].workload.model_copy(update={"form": "suite"})
    step = earlier.plan.steps[0] = earlier.plan.steps[0].model_copy(update={"workload": suite})
    assert reopened(earlier, Plan(steps=[step]))
    with pytest.raises(kit.InputError, match="benchmarks have changed"):
        reopened(earlier, Plan(steps=[step.model_copy(update={"cases": ({"benchmark": "read(b.csv)"},)})]))
