"""Is it fixed?"""

import random

import planted
import pytest
import simulated
from helpers import answer, kit_command, stored, write

import kit
from kit.engine.case import CaseSamples
from kit.engine.judge.fix_status import fix_status
from kit.features.fixes.follow_up import FixFollowUp
from kit.model.comparison import Comparison, Failure, Metric
from kit.model.result import Environment

HALF = planted.FAST.replace("pause(0.004)", "pause(0.004 * 2.2)")
WRONG = planted.SLOW.replace("[1, 2, 3]", "[1, 2, 4]")


def measured(verdict, low, high, **more):
    metric = Metric(verdict=verdict, ratio=(low * high) ** 0.5, low=low, high=high)
    return Comparison(baseline="good", candidate="side", verdict=verdict, metrics={"time": metric}, done=True, **more)


@pytest.mark.parametrize(
    ("bad", "fix", "status"),
    [
        ((2.8, 3.2), ("unchanged", 0.98, 1.02), "fixed"),
        ((2.8, 3.2), ("improved", 0.5, 0.6), "fixed"),
        ((2.8, 3.2), ("inconclusive", 0.9, 1.24), "fixed"),
        ((28, 32), ("inconclusive", 0.9, 1.26), "unknown"),
        ((1.38, 1.42), ("inconclusive", 0.9, 1.08), "fixed"),
        ((1.38, 1.42), ("inconclusive", 0.9, 1.10), "unknown"),
        ((1.08, 1.12), ("inconclusive", 0.9, 1.049), "fixed"),
        ((2.8, 3.2), ("regressed", 1.1, 1.2), "partly fixed"),
        ((2.8, 3.2), ("regressed", 2.6, 3.0), "not fixed"),
        ((2.8, 3.2), ("regressed", 4, 5), "not fixed"),
    ],
)
def test_the_table(bad, fix, status):
    assert fix_status(measured(*fix), measured("regressed", *bad)).status == status


def test_nothing_is_fixed_without_a_slowdown_or_with_a_withheld_verdict():
    fine, slow = measured("unchanged", 0.99, 1.01), measured("regressed", 2.9, 3.1)
    assert fix_status(fine, measured("inconclusive", 0.9, 4)).status == "unknown"
    assert fix_status(measured("inconclusive", 0.01, 0.02, doubts=["skipped work"]), slow).status == "unknown"
    assert fix_status(measured("regressed", 2, 2), measured("regressed", 4, 4)).share == 0.5


@pytest.mark.parametrize("doubt", ["unaudited", "contradicted", "load", "shared file"])
def test_nothing_is_fixed_while_a_doubt_stands(doubt):
    fix = measured("inconclusive", 0.95, 1.1, doubts=[doubt])
    assert fix_status(fix, measured("regressed", 2.9, 3.1)).status == "unknown"


@pytest.mark.parametrize(("memory", "status"), [("regressed", "partly fixed"), ("inconclusive", "unknown")])
def test_a_fix_that_trades_time_for_memory_is_not_fixed(memory, status):
    fix = measured("unchanged", 0.99, 1.01, judged=["time", "host_memory"], seems_worse=["host_memory"])
    fix.metrics["host_memory"] = Metric(verdict=memory, ratio=2, low=1.01, high=4, unit="MiB")
    assert fix_status(fix, measured("regressed", 2.9, 3.1)).status == status


def test_a_release_that_may_only_be_faster_is_the_one_to_pin():
    result = simulated.result([{}])
    figures = {"2.0": ("regressed", 2, 3), "3.0": ("unchanged", 0.97, 1.03), "4.0": ("inconclusive", 0.92, 0.99)}
    result.comparisons = []
    for version, found in figures.items():
        result.environments[version] = Environment(kind="built", python="3", packages={"toy": version}, named=["toy"])
        result.comparisons.append(measured(*found, environments={"baseline": "1.0", "candidate": version}))
    assert answer(result, "What to pin") == "Pin toy==4.0, and avoid 2.0."
    result.comparisons[1] = measured("regressed", 2, 3, environments=result.comparisons[1].environments)
    for finding in FixFollowUp().conclude(result):
        finding.add()
    assert answer(result, "Is it fixed").startswith("Yes: ")


def test_a_side_that_ran_on_another_device_is_no_fix():
    slow = measured("regressed", 2.9, 3.1, device="cuda", pairs=[simulated.pair(random.Random(0), 3)])
    assert fix_status(measured("unchanged", 0.99, 1.01, device="cuda"), slow).status == "fixed"
    assert fix_status(measured("unchanged", 0.99, 1.01, device="cpu"), slow).status == "unknown"


def test_a_fix_that_may_keep_the_stalls_is_not_fixed():
    rng = random.Random(0)
    pairs = [simulated.pair(rng, 1, generation=n, stall=stall) for n, stall in enumerate([0, 0.4, 0.02, 0.3, 0.01])]
    fix = measured("inconclusive", 1, 1).model_copy(update={"metrics": CaseSamples(pairs=pairs).metrics})
    assert fix_status(fix, measured("regressed", 2.9, 3.1)).status == "unknown"


def test_running_out_of_memory_can_be_fixed():
    bad = Comparison(baseline="good", candidate="bad", done=True)
    bad.fail(Failure(side="candidate", kind="memory", cause="", baseline_ran=True))
    assert fix_status(measured("unchanged", 0.99, 1.01), bad).status == "fixed"
    assert fix_status(bad, bad).status == "not fixed"


def test_verify(house):
    for version, source in {"2.1": planted.SLOW, "2.2": HALF, "2.3": planted.FAST}.items():
        planted.wheel(house, version, source)
    words = ["verify", "slow.py", "toy==1.0", "toy==2.0", "--no-explain", "--margin", "20%", "--check"]
    done = kit_command(*words, "toy==2.1", "toy==2.2", "toy==2.3", "--out", "out")
    bad, *tried = (each for each in stored()["comparisons"] if each["role"] == "main")
    assert bad["fix"] is None
    assert [each["fix"]["status"] for each in tried] == ["not fixed", "partly fixed", "fixed"]
    assert {each["fix"]["bad"] for each in tried} == {"toy==2.0"}
    assert tried[1]["fix"]["share"] == pytest.approx(0.5, abs=0.1)
    assert done.returncode == 1
    assert stored()["plan"]["command"].startswith("kit verify slow.py")
    assert kit.verify("slow.py", "toy==1.0", "toy==2.0", "toy==1.1", check=True, explain=False, margin=0.2).complete


@pytest.mark.heavy
def test_a_fix_that_slows_another_region_is_not_fixed(few_restarts):
    steps = "pause(float(os.environ['A']))\npause(float(os.environ['B']))"
    script = write("w.py", planted.beside(f"import os\npause(30)\n{steps}"))
    sides = "A=2 B=0.5", "A=10 B=0.5", "A=2 B=4"
    result = kit.verify(script, *sides, margin="20%", explain=False)
    assert result.main[-1].fix.status == "partly fixed"
    assert result.exit_status(fail_on=["regressed"]) == 1


def test_a_matrix_opens_with_what_to_pin(house):
    for version, source in {"2.0": WRONG, "10.0": planted.FAST, "11.0": HALF}.items():
        planted.wheel(house, version, source)
    assert kit_command("new", "toy", "--from", "slow.py", "--baseline", "1.0", "--version", "2.0").returncode == 0
    write(
        "toy.yaml", "notebook: notebooks/toy.ipynb\nparameters: {proof: false}\nmatrix:\n  version: [10.0, 11.0, 2.0]"
    )
    printed = kit_command("run", "toy.yaml", "--out", "out").stdout
    assert [(each["fix"] or {}).get("status") for each in stored()["comparisons"]] == ["fixed", "partly fixed", None]
    assert "the time); toy 10.0 is fixed." in printed.partition("\n")[0]
    assert "its outputs are right again" in printed
    assert "toy 11.0 has a slowdown of its own" in printed
    assert "Pin toy==10.0, and avoid 2.0 and 11.0." in printed


def test_an_inconclusive_run_says_what_it_knows():
    result = simulated.result([{}])
    undecided = simulated.decided(random.Random(0), 1.05, most=6)
    result.comparisons = [
        result.main[0].model_copy(update={"verdict": undecided.verdict, "metrics": undecided.metrics})
    ]
    assert "What is known: toy 2.0 is at most " in str(result)
    assert "the true ratio lies within" in str(result)


def test_a_run_that_the_budget_cut_short_names_one_that_would_do(house):
    assert "would probably settle it with `budget=" in str(kit.compare("slow.py", "toy==1.0", "toy==1.1", budget=0.1))
