import math
import random
from types import SimpleNamespace

import pytest
import simulated

from kit.bench import doubts, pace, sampling
from kit.bench.series import Series
from kit.bench.stats import interval
from kit.model.comparison import Comparison

NOISES = {
    "normal": lambda rng: rng.gauss(0, 1),
    "spiky": lambda rng: rng.gauss(0, 10 if rng.random() < 0.1 else 1),
    "uniform": lambda rng: rng.uniform(-1, 1),
}


@pytest.mark.parametrize("noise", NOISES)
def test_interval_covers_however_often_it_is_looked_at(noise):
    rng, misses = random.Random(1), 0
    for _ in range(1000):
        values = [NOISES[noise](rng) for _ in range(30)]
        misses += any(abs((found := interval(values[:n], 0.05)).centre) > found.radius for n in range(1, 31))
    assert misses <= 50


def test_three_pairs_never_decide():
    assert interval([1.0, 1.0, 1.0], 0.025).radius == math.inf


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "unchanged"), (1.1, "regressed"), (0.9, "improved")])
def test_verdicts(ratio, verdict):
    rng = random.Random(2)
    found = [simulated.decided(rng, ratio) for _ in range(60)]
    assert {each.verdict for each in found} == {verdict}
    assert sum(each.deciding.low <= ratio <= each.deciding.high for each in found) >= 57


def test_a_change_at_the_margin_is_rarely_called():
    rng = random.Random(3)
    assert sum(simulated.decided(rng, 1.05, most=20).verdict == "regressed" for _ in range(100)) <= 5


@pytest.mark.parametrize("ratio", [1, 0.7])
def test_a_stall_counts_though_the_median_misses_it(ratio):
    found = simulated.decided(random.Random(4), ratio, stall=0.3)
    assert (found.verdict, found.deciding.basis) == ("regressed", "mean")


def test_a_small_change_needs_two_sets_of_parents():
    rng = random.Random(5)
    comparison = Series(pairs=[simulated.pair(rng, 1.12) for _ in range(12)])
    assert comparison.verdict == "inconclusive"
    comparison.add(simulated.pair(rng, 1.12, generation=1), "forked")
    assert comparison.verdict == "regressed"


@pytest.mark.parametrize(("memory", "verdict"), [((12, 17), "unchanged"), ((100, 130), "regressed")])
def test_a_few_mib_are_never_a_regression(memory, verdict):
    assert simulated.decided(random.Random(6), 1, memory=memory).metrics["host_memory"].verdict == verdict


def test_fast_calls_get_forty_and_slow_ones_a_few():
    fast = pace.choose({"baseline": 0.01, "candidate": 0.01}, 7.5, 1, thorough=True, alike=False)
    assert fast.turns * fast.turn["candidate"].total >= 40
    assert pace.choose({"baseline": 0.15, "candidate": 0.5}, 7.5, 1, thorough=True, alike=False).turns == 2


def run_on_a_fake_clock(monkeypatch, ratios, budget, seed=0, noise=0.03):
    clock, rng = SimpleNamespace(now=0.0), random.Random(seed)
    monkeypatch.setattr(sampling, "time", SimpleNamespace(monotonic=lambda: clock.now))
    bench = SimpleNamespace(age=1, generation=0)
    bench.retire_parents = lambda: setattr(bench, "generation", bench.generation + 1)

    def pairing(ratio):
        def measure(allowance, thorough):
            clock.now += 1
            return simulated.pair(rng, ratio, noise, bench.generation), "forked"

        return type("Pairing", (), {"bench": bench, "series": Series(), "measure": staticmethod(measure)})()

    pairings = [pairing(ratio) for ratio in ratios]
    sampling.Sampler(pairings, budget, lambda _, measure: measure()).run()
    return [each.series for each in pairings], clock.now


def test_the_budget_ends_an_undecided_comparison(monkeypatch):
    [comparison], spent = run_on_a_fake_clock(monkeypatch, [1.05], budget=10)
    assert (comparison.verdict, spent) == ("inconclusive", 10)


@pytest.mark.parametrize("seed", range(5))
def test_a_sweep_finds_what_was_planted_and_nothing_else(monkeypatch, seed):
    found, spent = run_on_a_fake_clock(monkeypatch, [1.3] * 5 + [1] * 95, budget=400, seed=seed)
    assert [n for n, each in enumerate(found) if each.verdict in ("regressed", "improved")] == [0, 1, 2, 3, 4]
    assert spent <= 400
    assert all(each.ratio for each in found)
    assert found[0].deciding.pairs == sum(not pair.screening for pair in found[0].pairs) < len(found[0].pairs)


def test_warnings_say_what_to_do():
    comparison = simulated.decided(random.Random(7), 1)
    comparison.device = "cuda"
    for pair in comparison.pairs:
        pair.load, pair.candidate.threads = 1.5, 16
        pair.candidate.turns = [[0.01 * (1 + n / 10)] for n in range(20)]
    step = simulated.result([{}]).plan.steps[0]
    text = " ".join(doubts.about_run(comparison, step, doubts.Conditions(2, 2.0, 1, 10**9), gpu_throttled=True))
    for expected in ("machine was busy", "`threads=2`", "Another process", "GPU was throttled", "calls get slower"):
        assert expected in text


def test_screening_pairs_do_not_stand_in_for_a_second_set_of_parents():
    rng = random.Random(0)
    screened = [simulated.pair(rng, 0.7, generation=1).model_copy(update={"screening": True}) for _ in range(3)]
    lucky = [simulated.pair(rng, 1.3, generation=2) for _ in range(8)]
    comparison = Series(pairs=screened + lucky)
    assert comparison.verdict == "inconclusive"
    comparison.add(simulated.pair(rng, 1.3, generation=3), "forked")
    assert comparison.verdict == "regressed"


@pytest.mark.parametrize(("shared", "warned"), [(12, False), (150, True)])
def test_libraries_shared_on_one_side_put_cmem_in_doubt(shared, warned):
    pair = simulated.pair(random.Random(0), 1)
    pair.baseline.cmem, pair.baseline.shared_memory, pair.candidate.shared_memory = 700, 10, shared
    assert bool(list(doubts._sharing(Comparison(baseline="a", candidate="b", pairs=[pair])))) is warned
