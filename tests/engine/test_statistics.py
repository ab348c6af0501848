import dataclasses
import math
import random
import statistics

import pytest
import simulated

from benchmarks import fake_machine
from benchmarks.fake_machine import sampled
from kit.base.student import t_quantile
from kit.engine import scheduler, warnings
from kit.engine.case import CaseSamples
from kit.engine.judge.stats import Looks, interval
from kit.engine.pairs import calibration
from kit.model.comparison import Comparison
from kit.model.samples import Pair, Sample

NOISES = {
    "normal": lambda rng: rng.gauss(0, 1),
    "spiky": lambda rng: rng.gauss(0, 10 if rng.random() < 0.1 else 1),
    "uniform": lambda rng: rng.uniform(-1, 1),
}


@pytest.mark.parametrize(("noise", "horizon"), [("normal", 6), ("normal", 60), ("spiky", 30), ("uniform", 30)])
def test_the_interval_covers_at_every_look_up_to_its_horizon(noise, horizon):
    rng, misses, looks = random.Random(1), 0, Looks(0.05, horizon)
    for _ in range(2000):
        values = [NOISES[noise](rng) for _ in range(horizon)]
        misses += any(abs((found := interval(values[:n], looks)).centre) > found.radius for n in range(1, horizon + 1))
    # A flat distribution is the t interval's worst case with few samples.
    assert misses / 2000 <= (0.075 if noise == "uniform" else 0.06)


@pytest.mark.parametrize(("count", "quantile"), [(4, 3.182), (5, 2.776), (31, 2.042)])
def test_a_single_look_is_the_textbook_interval(count, quantile):
    assert t_quantile(0.05, count - 1) == pytest.approx(quantile, abs=0.001)


def test_three_pairs_never_decide():
    assert interval([1.0, 1.0, 1.0], Looks(0.05, 4)).radius == math.inf


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "unchanged"), (1.1, "regressed"), (0.9, "improved")])
def test_verdicts(ratio, verdict):
    rng = random.Random(2)
    found = [simulated.decided(rng, ratio) for _ in range(60)]
    assert {each.verdict for each in found} == {verdict}
    assert sum(each.deciding.low <= ratio <= each.deciding.high for each in found) >= 57


@pytest.mark.heavy
def test_a_change_at_the_margin_is_rarely_called():
    rng = random.Random(3)
    assert sum(simulated.decided(rng, 1.05, most=20).verdict == "regressed" for _ in range(100)) <= 5


@pytest.mark.parametrize("ratio", [1, 0.7])
def test_a_stall_counts_though_the_median_misses_it(ratio):
    found = simulated.decided(random.Random(4), ratio, stall=0.3)
    assert (found.verdict, found.deciding.basis) == ("regressed", "mean")


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "inconclusive"), (1.2, "inconclusive"), (3, "regressed")])
def test_forks_of_one_parent_can_show_only_a_large_change(ratio, verdict):
    rng = random.Random(5)
    assert CaseSamples(pairs=[simulated.pair(rng, ratio) for _ in range(50)]).verdict == verdict


@pytest.mark.heavy
@pytest.mark.parametrize("luck", [0, 0.02, 0.05])
@pytest.mark.parametrize("ratio", [1, 1.1])
def test_the_luck_of_parents_is_in_the_interval(luck, ratio):
    rng = random.Random(8)
    runs = [sampled(rng, [ratio], 120, luck, start_seconds=5, pair_seconds=2)[0][0] for _ in range(150)]
    assert sum(run.deciding.low <= ratio <= run.deciding.high for run in runs) >= 0.93 * len(runs)
    assert {run.verdict for run in runs} <= {"unchanged" if ratio == 1 else "regressed", "inconclusive"}


def test_a_known_end_lets_few_generations_show_unchanged():
    rng = random.Random(9)
    runs = [sampled(rng, [1], None, start_seconds=5, pair_seconds=20)[0][0] for _ in range(100)]
    assert sum(run.verdict == "unchanged" for run in runs) >= 95
    assert max(run.generations for run in runs) <= scheduler.USUAL_GENERATIONS


def test_more_time_is_no_free_second_look():
    [first], _ = sampled(random.Random(3), [1.05], 20)
    again = dataclasses.replace(first, extensions=1)
    assert again.deciding.high > first.deciding.high
    assert sum(dataclasses.replace(first, extensions=n).looks.alpha for n in range(50)) == pytest.approx(0.05)


@pytest.mark.heavy
def test_the_advised_budget_usually_settles_it():
    rng, settled = random.Random(10), []
    for _ in range(100):
        [short], _ = sampled(rng, [1], 7, noise=0.06)
        if short.verdict == "inconclusive" and (budget := short.budget_to_settle()):
            settled.append(sampled(rng, [1], budget, noise=0.06)[0][0].verdict == "unchanged")
    assert sum(settled) > 0.7 * len(settled) > 50


@pytest.mark.parametrize(
    ("memory", "verdict"), [((12, 17), "unchanged"), ((38, 46), "regressed"), ((100, 130), "regressed")]
)
def test_a_few_mib_are_never_a_regression(memory, verdict):
    assert simulated.decided(random.Random(6), 1, memory=memory).metrics["host_memory"].verdict == verdict


def pace_of(seconds, earlier=(), **changes):
    terms = {"allowance": 7.5, "start_seconds": 0, "ranks": 1, "overlaps": {}, "needs_turns": True}
    terms |= dict.fromkeys(("alike", "probes", "may_prefetch"), False)
    return calibration.choose(
        dict(zip(("baseline", "candidate"), seconds, strict=True)), earlier, calibration.Terms(**terms | changes)
    )


def paced(seconds, earlier=(), **changes):
    chosen = pace_of(seconds, earlier, **changes)
    return chosen.turns * chosen.turn["candidate"].total


@pytest.mark.heavy
def test_with_no_budget_a_verdict_within_reach_gets_overtime():
    def runs(budget, ratio=1):
        rng = random.Random(0)
        return [sampled(rng, [ratio], budget, noise=0.07, start_seconds=3.5, pair_seconds=2) for _ in range(60)]

    firm, open_ended = (sum(found.verdict == "unchanged" for [found], _ in runs(budget)) for budget in (160, None))
    assert open_ended > firm + 5
    assert max(spent for _, spent in runs(160)) < 165
    on_the_margin = runs(None, ratio=1.05)
    assert statistics.median(spent for _, spent in on_the_margin) < 180
    assert sum(found.verdict != "inconclusive" for [found], _ in on_the_margin) <= 3


def test_the_first_pair_can_always_see_the_cost_of_a_stop():
    chosen = pace_of((0.02, 0.04), allowance=0.01, probes=True)
    assert (chosen.min_turns, chosen.turn["baseline"].blocks, chosen.turn["candidate"].blocks) == (5, 2, 2)


def test_dear_parents_get_a_sharp_first_pair():
    assert paced((0.01, 0.01), start_seconds=3) > 5 * paced((0.01, 0.01))


def test_a_pair_is_no_longer_than_its_question_needs():
    noisy = simulated.pair(random.Random(0), 1).model_copy(update={"seconds": 3, "timed_seconds": 1})
    noisy.candidate.turns = [
        [turn[0] * (1.1 if number % 2 else 0.9)] for number, turn in enumerate(noisy.candidate.turns)
    ]
    assert paced((0.1, 0.1), [noisy]) > 2 * paced((0.1, 0.1), [noisy], harmless_error=0.05)


@pytest.mark.parametrize(("slow", "most"), [(0.06, math.inf), (0.5, 10)])
def test_a_queue_is_drained_on_every_side_that_could_seem_quick_by_it(slow, most):
    chosen = pace_of((0.05, slow), allowance=30, may_prefetch=True)
    assert chosen.turns * chosen.turn["baseline"].total >= 40
    assert (40 if most == math.inf else 1) <= chosen.turns * chosen.turn["candidate"].total <= most


def test_a_stall_does_not_pass_for_noise():
    steady, stalling = (simulated.pair(random.Random(0), 1, stall=stall) for stall in (0, 0.012))
    assert paced((0.01, 0.01), [stalling]) < 2 * paced((0.01, 0.01), [steady])


def test_a_device_gets_one_wait_for_many_calls():
    turn = pace_of((0.04, 0.04), overlaps={"baseline": 0.02, "candidate": 1e-5}).turn
    assert [(each.blocks, each.calls) for each in turn.values()] == [(1, 25), (1, 25)]


def test_ranks_on_a_device_never_stop_by_their_own_clocks():
    assert pace_of((0.04, 0.04), ranks=2, overlaps={"baseline": 0.02}).turn["baseline"].limit is None


def test_what_a_wait_adds_to_one_side_is_no_regression():
    rng = random.Random(0)
    pairs = [simulated.pair(rng, 1.08, noise=0.001, generation=n) for n in range(20)]
    assert CaseSamples(pairs=pairs).verdict == "regressed"
    for pair in pairs:
        pair.baseline.wait_share, pair.candidate.wait_share = 0.02, 0.1
    assert CaseSamples(pairs=pairs).verdict == "inconclusive"


def test_parents_are_replaced_early_when_their_pairs_agree():
    [sharp], _ = sampled(random.Random(0), [1.2], None, noise=0.005, start_seconds=5, pair_seconds=1)
    [rough], _ = sampled(random.Random(0), [1.2], None, noise=0.1, start_seconds=5, pair_seconds=1)
    assert len(sharp.pairs) <= sharp.generations + 1
    assert len(rough.pairs) > 2 * rough.generations


def test_a_large_change_gets_few_calls():
    assert paced((0.15, 0.5)) == 1
    assert paced((3, 3)) == 1


def test_a_dear_set_up_gets_more_turns():
    def calls(set_up):
        earlier = simulated.pair(random.Random(0), 1, noise=0.05).model_copy(update={"seconds": set_up})
        return paced((0.01, 0.01), [earlier])

    assert calls(4) == pytest.approx(4 * calls(0.25), abs=3)


def test_turns_that_cannot_sharpen_the_figure_are_few():
    noisy = [simulated.pair(random.Random(0), 1, noise=0.1).model_copy(update={"seconds": 9})]
    assert pace_of((0.01, 0.01), noisy, needs_turns=False).turns == calibration.USUAL_TURNS
    assert pace_of((0.01, 0.01), noisy).turns > 100


def test_pairs_that_scatter_only_through_their_turns_keep_their_turns():
    def pair(rng):
        old, new = ([[0.01 * math.exp(rng.gauss(0, 0.07))] for _ in range(12)] for _ in range(2))
        sides = {"baseline": Sample(first_call=1, turns=old), "candidate": Sample(first_call=1, turns=new)}
        return Pair(**sides, seconds=0.25)

    turns = [pace_of((0.01, 0.01), [pair(rng) for _ in range(4)]).turns for rng in map(random.Random, range(200))]
    assert sum(each < 12 for each in turns) < 0.1 * len(turns)


def test_the_budget_ends_an_undecided_comparison():
    [series], spent = sampled(random.Random(0), [1.05], budget=10)
    assert series.verdict == "inconclusive"
    assert 8.9 < spent <= 10


@pytest.mark.parametrize("seed", range(5))
def test_a_sweep_finds_what_was_planted_and_nothing_else(seed):
    ratios = [1.3] * 5 + [1] * 95
    found, spent = sampled(random.Random(seed), ratios, 400, luck=0.02, noise=0.03, start_seconds=4)
    assert [n for n, each in enumerate(found) if each.verdict in ("regressed", "improved")] == [0, 1, 2, 3, 4]
    assert spent <= 400
    assert all(each.ratio for each in found)
    assert found[0].deciding.pairs == sum(not pair.screening for pair in found[0].pairs) < len(found[0].pairs)


def test_a_sweep_rules_out_a_large_change_in_every_case_before_it_settles_any():
    found, _ = sampled(random.Random(0), [1] * 100, 280, noise=0.025, start_seconds=5, pair_seconds=0.5)
    assert all(each.deciding.low > 1 / 1.2 and each.deciding.high < 1.2 for each in found)


def test_a_sweep_that_is_short_of_time_rules_out_what_it_can():
    found, _ = sampled(random.Random(0), [1] * 100, 200, start_seconds=3, pair_seconds=0.5, call_seconds=0.01)
    # A first pair of every case leaves 150 s, and three more cost 1.5 s a case.
    assert sum(not each.open_claims() for each in found) >= 55


@pytest.mark.heavy
def test_identical_sweeps_seldom_raise_an_alarm_and_a_real_change_is_seldom_missed():
    alarms = missed = 0
    for seed in range(20):
        found, _ = sampled(random.Random(seed), [1.051] * 10 + [1] * 20, 150, noise=0.04, pair_seconds=0.5)
        alarms += any(each.verdict in ("regressed", "improved") for each in found[10:])
        missed += sum(each.verdict == "unchanged" for each in found[:10])
    assert alarms == 0
    assert missed <= 0.025 * 200


def test_a_triage_begins_only_the_claims_that_it_can_decide():
    found, spent = sampled(random.Random(0), [1] * 100, 280, start_seconds=5, pair_seconds=2, claimed=1.25)
    begun = [each for each in found if each.pairs]
    assert len(begun) >= 24
    assert spent <= 280
    assert all(each.deciding.high < 1.25 for each in begun)


def test_a_claim_that_came_true_is_confirmed_though_others_use_up_the_budget():
    ratios = [0.7] * 3 + [0.945] * 9
    found, _ = sampled(random.Random(0), ratios, 300, noise=0.03, call_seconds=0.01, claimed=0.94)
    assert any(each.open_claims() for each in found[3:])
    assert [each.verdict for each in found[:3]] == ["improved"] * 3


def test_one_costly_case_does_not_end_a_triage():
    costs = [2] * 5 + [60] + [2] * 94
    found, spent = sampled(random.Random(0), [1] * 100, 340, start_seconds=5, pair_seconds=costs, claimed=1.25)
    assert sum(bool(each.pairs) and not each.open_claims() for each in found) >= 24
    assert spent <= 340


def test_slow_cases_wait_for_the_others_and_run_if_there_is_time():
    costs = [2, 100] * 3 + [2] * 24

    def decided(budget):
        found, spent = sampled(random.Random(0), [1] * 30, budget, noise=0.01, pair_seconds=costs, claimed=1.25)
        assert spent <= budget
        return [cost for cost, each in zip(costs, found, strict=True) if each.pairs and not each.open_claims()]

    assert decided(400) == [2] * 27
    assert decided(2000) == costs


@pytest.mark.heavy
def test_a_true_claim_is_seldom_ruled_out():
    found, _ = sampled(random.Random(0), [1.25] * 400, 4000, noise=0.08, claimed=1.25)
    assert sum(each.deciding.high < 1.25 for each in found) <= 0.025 * 400


def test_two_pairs_of_memory_rule_out_a_far_claim_and_raise_no_alarm():
    for memory in ((1000, 1001), (1000, 2000)):
        series = CaseSamples(figures=("host_memory",), claimed=(("host_memory", 0.3),))
        for generation in range(2):
            series.add(simulated.pair(random.Random(0), 1, generation=generation, memory=memory), "solo")
        assert (series.verdict, series.open_claims()) == ("inconclusive", [])


def test_warnings_say_what_to_do():
    comparison = simulated.decided(random.Random(7), 1)
    for pair in comparison.pairs:
        pair.candidate.threads = 16
        pair.candidate.turns = [[0.01 * (1 + n / 10)] for n in range(20)]
    step = simulated.result([{}]).plan.steps[0]
    text = " ".join(map(str, warnings.about_run(comparison, step, warnings.Conditions(2, 2.0, {}, 10**9))))
    for expected in ("`threads=2`", "calls get slower"):
        assert expected in text


def test_a_machine_that_drifts_is_seldom_taken_for_a_workload_that_does():
    def warns(rng, growth):
        levels = (math.exp(growth + rng.gauss(0, 0.25)) for _ in range(7))
        samples = [Sample(first_call=1, turns=[[1]] * 3 + [[level]] * 3) for level in levels]
        return bool(list(warnings._workload("new", samples, alpha=0.001)))

    rng = random.Random(0)
    assert sum(warns(rng, 0) for _ in range(1000)) <= 3
    assert sum(warns(rng, 1) for _ in range(1000)) > 950


def test_screening_pairs_do_not_count_as_generations():
    rng = random.Random(0)
    screened = [simulated.pair(rng, 1.15, generation=n).model_copy(update={"screening": True}) for n in range(3)]
    series = CaseSamples(pairs=screened + [simulated.pair(rng, 1.15, generation=3) for _ in range(8)])
    assert series.verdict == "inconclusive"
    for generation in (4, 5, 6):
        series.add(simulated.pair(rng, 1.15, generation=generation), "forked")
    assert series.verdict == "regressed"


@pytest.mark.parametrize(("shared", "warned"), [(12, False), (150, True)])
def test_libraries_shared_on_one_side_put_cmem_in_doubt(shared, warned):
    pair = simulated.pair(random.Random(0), 1)
    pair.baseline.cmem, pair.baseline.shared_memory, pair.candidate.shared_memory = 700, 10, shared
    assert bool(list(warnings._sharing(Comparison(baseline="a", candidate="b", pairs=[pair])))) is warned


def test_a_pair_is_not_expected_to_compile_again():
    pool = fake_machine.WorkerPool(random.Random(0), start_seconds=0.1, luck=0)
    runner = fake_machine.PairRunner(pool, ratio=1, noise=0.02, pair_seconds=7, samples=CaseSamples())
    rounds = scheduler.Scheduler([runner], budget=12, clock=lambda: pool.now).run()
    next(rounds)
    # The first pair took over half of the budget, and nearly all of that was compiling.
    runner.samples.compile_seconds, runner.pair_seconds = 6, 1
    next(rounds)
    assert len(runner.samples.pairs) == 2
