import json
import random

import pytest
import simulated
from helpers import kit_here, stored, write

import kit
from kit.api import view_of
from kit.features.signals import labelling
from kit.features.signals.claims import Claim, Signal
from kit.features.signals.keys import read_claim
from kit.model.comparison import Comparison, Metric
from kit.model.plan import Plan
from kit.model.result import TriagedClaim
from kit.model.settings import Settings
from kit.pipeline.resuming import reopened
from kit.report import pages

SIGNAL = """
Affected Tests:
- squeezenet1_1, SGD, cuda, default: +40.00000%
- squeezenet1_1, Adam, cuda, fused, capturable: -20.00000%
- yolov3, SGD, cuda, default: +15.00000%
- test_eval[resnet18-cuda-eager]_gmem: -12.00000%
- resnet50, SGD, cuda, foreach: +11.00000%
- test_eval[resnet18-cuda-inductor]_latency: +30.00000%
"""


@pytest.mark.heavy
def test_list_as_json():
    claims = json.loads(kit_here("triage", write("signal.txt", SIGNAL), "--list", "--json").stdout)
    assert (claims[0]["test"], claims[0]["delta"], len(claims)) == ("squeezenet1_1, SGD, cuda, default", 0.4, 6)


def test_models_that_are_claimed_in_two_metrics_are_described_once(monkeypatch):
    monkeypatch.setattr("kit.api.run_with", lambda plan, *_: plan)
    signal = "test_eval[resnet18-cuda-eager]_latency: +30%\ntest_eval[alexnet-cuda-eager]_cmem: +30%\n"
    plan = kit.triage(write("signal.txt", signal), baseline="host", version="host", device="cpu")
    [note] = [note for note in plan.notes if str(note).startswith("Simpler")]
    assert "resnet18" in note
    assert "alexnet" in note
    assert len(plan.steps) == 2


def test_filters_that_leave_nothing_are_named():
    sides = {"baseline": "host", "version": "host", "device": "cpu"}
    view = view_of(kit.triage(write("signal.txt", SIGNAL), only="resnet50", min_delta="20%", out="out", **sides))
    assert view.headline.endswith("6 not run. Nothing was measured.")
    reasons = dict(view.questions)["Not run"]
    assert reasons == "5 claims: left out by `only=['resnet50']`. 1 claim: left out by `min_delta='20%'`."


@pytest.mark.heavy
def test_every_claim_gets_a_label():
    sides = ["--baseline", "host", "--version", "host", "--device", "cpu", "--threads", "1", "--skip", "resnet50"]
    done = kit_here("triage", write("signal.txt", SIGNAL), *sides, "--budget", 1, "--out", "out")
    assert done.returncode == 0, done.stdout + done.stderr
    first, _, *rest = stored()["claims"]
    assert first["label"] in ("not reproduced", "inconclusive")
    assert [(claim["label"], claim["reason"]) for claim in rest] == [
        ("not run", "the kit does not build this model; --torchbench takes it from a checkout"),
        ("not run", "gmem needs a GPU"),
        ("not run", "left out by --skip resnet50"),
        ("not run", "the kit runs models only in eager mode. It ran in the mode inductor."),
    ]
    assert done.stdout.startswith("Nothing ran on CUDA: ")
    assert "confirmed" not in done.stdout.partition("\n")[0]
    assert "cannot confirm or refute" in done.stdout
    assert "not the signal's own builds" in done.stdout


@pytest.mark.parametrize(
    ("delta", "verdict", "low", "high", "label"),
    [
        (0.2, "regressed", 1.1, 1.3, "confirmed"),
        (-0.2, "regressed", 1.1, 1.3, "contradicted"),
        (0.2, "unchanged", 0.99, 1.01, "not reproduced"),
        (0.2, "inconclusive", 0.8, 1.02, "not reproduced"),
        (-0.2, "inconclusive", 0.8, 1.02, "inconclusive"),
        (0.25, "inconclusive", 0.9, 1.2, "not reproduced"),
        (0.15, "inconclusive", 0.9, 1.2, "inconclusive"),
        (-0.75, "inconclusive", 0.5, 2, "not reproduced"),
        (0.2, "inconclusive", None, None, "inconclusive"),
    ],
)
def test_labels(delta, verdict, low, high, label):
    entry = TriagedClaim(test="t", delta=delta, metric="latency", label="not run")
    metrics = {"time": Metric(verdict=verdict, ratio=1, low=low, high=high)}
    labelling._label(entry, Comparison(baseline="a", candidate="b", metrics=metrics))
    assert entry.label == label


def test_a_shift_nearly_everywhere_points_at_the_environment():
    everywhere = [(Claim("t", model=f"m{n}", metric="cmem"), -0.7) for n in range(30)]
    mixed = [(Claim("t", model=f"m{n}", metric="latency"), 0.2 * (-1) ** n) for n in range(30)]
    [note] = labelling.common_shifts(everywhere + mixed, "signal")
    assert note.startswith("In the signal, cmem falls in 30 of its 30")


def test_a_few_real_changes_among_screened_lines_are_no_common_shift():
    claims = [Claim("t", delta=0.3, model=f"m{n}", metric="latency") for n in range(100)]
    metrics = [Metric(verdict="regressed", ratio=1.3)] * 10 + [Metric(verdict="inconclusive", ratio=1)] * 90
    comparisons = [
        Comparison(baseline="a", candidate="b", case={"n": n}, metrics={"time": metric})
        for n, metric in enumerate(metrics)
    ]
    result = simulated.result([{}])
    result.comparisons, result.notes = comparisons, ["It ran on the CPU."]
    routes = [("time", {"n": n}) for n in range(100)]
    for finding in labelling.ClaimLabeller(Signal(claims=claims), routes, "cpu").conclude(result):
        finding.add()
    assert result.notes[0] == "It ran on the CPU."
    assert not [note for note in result.notes if "measurements" in note]
    assert [claim.label for claim in result.claims].count("confirmed") == 10


def test_a_claim_whose_verdict_is_withheld_still_says_where_it_ran():
    result = simulated.result([{"n": 0}])
    [comparison] = result.comparisons
    comparison.pairs = [simulated.pair(random.Random(0), 1.0)]
    comparison.withheld, comparison.doubts, comparison.alerts = "unchanged", ["load"], ["The machine was busy"]
    signal = Signal(claims=[read_claim("resnet18, SGD, cuda, default", 0.3)])
    for finding in labelling.ClaimLabeller(signal, [("time", {"n": 0})], "cpu").conclude(result):
        finding.add()
    assert view_of(result).headline == "Nothing ran on CUDA: 1 of 1 claim ran on the CPU instead."
    assert "1 stayed inconclusive." in dict(view_of(result).questions)["On the CPU"]
    assert "measured on the CPU, not CUDA" in result.claims[0].reason


@pytest.mark.parametrize(("claimed", "is_kept"), [(1.5, True), (1.06, False)])
def test_more_time_leaves_a_refuted_claim_as_it_is(claimed, is_kept):
    result = simulated.result([{"n": 0}])
    step = result.plan.steps[0].model_copy(update={"claimed": ((("time", claimed),),)})
    rng = random.Random(0)
    pairs = [simulated.pair(rng, ratio, generation=n) for n, ratio in enumerate([0.95, 1.05] * 2)]
    result.comparisons = [Comparison(baseline="a", candidate="b", case={"n": 0}, pairs=pairs, done=True)]
    longer = step.model_copy(update={"settings": Settings(budget=999)})
    [case] = reopened(result, Plan(steps=[longer])).values()
    assert case.whole.done == is_kept


def test_a_slowdown_that_is_not_proven_is_named_and_not_denied():
    result = simulated.result([{"n": 0}])
    result.comparisons[0].metrics = {}
    result.claims = [
        TriagedClaim(test=test, delta=-0.12, label="not reproduced", measured=Metric(verdict="inconclusive", **figures))
        for test, figures in {
            "slight": {"ratio": 1.03, "low": 1.01, "high": 1.06},
            "noisy": {"ratio": 1.3, "low": 0.9, "high": 1.8},
            "slow": {"ratio": 1.8, "low": 1.04, "high": 2.5},
        }.items()
    ]
    view = view_of(result)
    assert view.headline.endswith("No claimed figure was shown to regress.")
    assert dict(view.questions)["May be worse"].startswith("slow (1.80×, interval 1.04–2.5×). That is not proven")


def test_a_row_has_the_colour_of_what_was_measured(page):
    result = simulated.result([{"n": 0}])
    result.claims = [
        TriagedClaim(test=test, delta=-0.3, label=label, measured=Metric(verdict=verdict, ratio=ratio))
        for test, label, verdict, ratio in (
            ("fast", "confirmed", "improved", 0.7),
            ("big", "contradicted", "regressed", 1.4),
        )
    ]
    page.set_content(pages.page(view_of(result)))
    assert page.inner_text("h1").endswith("1 regressed here: big (1.40×).")
    for test, is_red in (("fast", False), ("big", True)):
        badges = page.locator(f"tr:has-text('{test}') .badge")
        colours = badges.evaluate_all("all => all.map(each => getComputedStyle(each).color.match(/\\d+/g).map(Number))")
        assert any(red > 2 * blue for red, _, blue in colours) == is_red
