"""The judge, on samples drawn from a seeded model."""

import random
import subprocess
import sys
import types

import pytest
import simulated

from benchmarks.fake_machine import sampled
from kit.engine.case import CaseSamples
from kit.engine.judge import load
from kit.engine.judge.fix_status import fix_status
from kit.engine.pairs import growth
from kit.engine.plain_loops import wanted_calls
from kit.engine.stopping import has_fix_status
from kit.engine.workers import load_meter
from kit.model.comparison import Comparison
from kit.model.samples import Pair, Sample
from kit.model.workload import Region

LINES = [Region(start=str(n), end=str(n), kind="statements", lines=(n, n), case={"lines": str(n)}) for n in (1, 2, 3)]


def pairs(ratio=1, baseline=None, candidate=None, **facts):
    rng = random.Random(0)
    made = [simulated.pair(rng, ratio, generation=n).model_copy(update=facts) for n in range(12)]
    for pair in made:
        pair.baseline = pair.baseline.model_copy(update=baseline or {})
        pair.candidate = pair.candidate.model_copy(update=candidate or {})
    return made


def plain_loops(count=1, calls=100, seconds=lambda call: 0.01, **candidate):
    def sample(time, **more):
        fields = {"first_call": 0.01, "calls": calls, "host_memory": 100} | more
        return Sample(turns=[[time(call)] for call in range(calls)], **fields)

    sides = {"baseline": sample(lambda call: 0.01), "candidate": sample(seconds, **candidate)}
    return [Pair(**sides, generation=100 + n, loop_calls=calls) for n in range(count)]


def test_unchanged_needs_a_plain_loop_with_enough_calls():
    assert CaseSamples(pairs=pairs()).doubts == ["unaudited"]
    assert CaseSamples(pairs=pairs()).verdict == "inconclusive"
    assert CaseSamples(pairs=pairs(), loops=plain_loops(calls=10)).verdict == "inconclusive"
    assert CaseSamples(pairs=pairs(), loops=plain_loops()).verdict == "unchanged"


def test_the_judge_leaves_its_samples_alone():
    samples = pairs(candidate={"host_memory": 300, "import_memory": 250}, baseline={"import_memory": 50})
    before = [pair.model_dump() for pair in samples]
    verdicts = [CaseSamples(pairs=samples, loops=plain_loops(), counts_imports=False).as_stored() for _ in range(2)]
    assert verdicts[0] == verdicts[1]
    assert [pair.model_dump() for pair in samples] == before


@pytest.mark.parametrize("ratio", [1, 0.5])
@pytest.mark.parametrize(
    ("worse", "metric"),
    [({"host_memory": 300}, "host_memory"), ({"first_call": 0.5}, "first_call"), ({"gpu_memory": 900}, "gpu_memory")],
)
def test_any_figure_that_regressed_leads(ratio, worse, metric):
    samples = pairs(ratio, {"gpu_memory": 300}, {"gpu_memory": 300} | worse)
    series = CaseSamples(pairs=samples)
    assert (series.verdict, series.metric) == ("regressed", metric)


def test_a_named_metric_decides_alone_and_the_headline_has_the_rest():
    series = CaseSamples(figures=("time",), pairs=pairs(candidate={"host_memory": 300}), loops=plain_loops())
    result = simulated.result([{}])
    result.comparisons[0] = result.comparisons[0].model_copy(update=series.as_stored())
    headline = str(result).partition("\n")[0]
    assert headline.startswith("unchanged")
    assert "It is worse in peak host memory (3.0×)" in headline
    assert "no worse" not in str(result)


def test_a_figure_that_only_seems_worse_withholds_unchanged():
    samples = pairs()
    for number, pair in enumerate(samples):
        pair.candidate.first_call = pair.baseline.first_call * (3 if number % 3 == 0 else 0.9)
    series = CaseSamples(pairs=samples, loops=plain_loops())
    assert (series.verdict, series.metric) == ("inconclusive", "first_call")


@pytest.mark.parametrize(
    ("imports", "peak", "verdict"),
    [(150, 200, "unchanged"), (150, 300, "regressed"), (10, 100, "unchanged"), (150, 100, "unchanged")],
)
def test_memory_that_the_imports_alone_add_does_not_decide(imports, peak, verdict):
    samples = pairs(baseline={"import_memory": 50}, candidate={"import_memory": imports, "host_memory": peak})
    series = CaseSamples(pairs=samples, loops=plain_loops(), counts_imports=False)
    assert series.metrics["host_memory"].verdict == verdict
    assert series.verdict == verdict


@pytest.mark.parametrize(
    ("plain", "metric"),
    [
        ({"seconds": lambda call: 0.21 if call % 20 == 19 else 0.01}, "time"),
        ({"seconds": lambda call: 0.11 if call == 70 else 0.01 * (1 + call / 100)}, "time"),
        ({"seconds": lambda call: 0.03}, "time"),
        ({"host_growth": 0.01}, "growth"),
        ({"gpu_growth": 0.01}, "growth"),
        ({"host_memory": 200}, "host_memory"),
        ({"first_call": 0.1}, "first_call"),
    ],
)
def test_what_only_plain_loops_show_first_withholds_and_then_regresses(plain, metric):
    first = CaseSamples(pairs=pairs(), loops=plain_loops(1, **plain))
    assert (first.verdict, first.doubts) == ("inconclusive", ["contradicted"])
    later = CaseSamples(pairs=pairs(), loops=plain_loops(4, **plain))
    assert (later.verdict, later.metric) == ("regressed", metric)
    assert later.deciding.plain


@pytest.mark.parametrize(
    ("plain", "status"),
    [
        ({"seconds": lambda call: 0.0122}, "fixed"),
        ({"seconds": lambda call: 0.013}, "unknown"),
        ({"seconds": lambda call: 0.01 * (1 + call / 230)}, "unknown"),
        ({"seconds": lambda call: 0.0122, "host_growth": 0.01}, "unknown"),
        ({"seconds": lambda call: 0.0122, "host_memory": 120}, "unknown"),
    ],
)
def test_a_plain_loop_stands_against_a_fix_unless_it_is_evenly_slower_by_what_a_fix_may_leave(plain, status):
    def judged(samples):
        return Comparison(baseline="good", candidate="side", **samples.as_stored())

    fix = CaseSamples(pairs=pairs(), loops=plain_loops(1, **plain))
    assert (fix.verdict, fix.doubts) == ("inconclusive", ["contradicted"])
    assert fix_status(judged(fix), judged(CaseSamples(pairs=pairs(3)))).status == status


@pytest.mark.parametrize(("high", "is_told"), [(12, True), (3.01, False)])
def test_a_partial_fix_is_not_measured_on_where_only_the_bad_sides_interval_leaves_doubt(high, is_told):
    bad = Comparison(baseline="good", candidate="bad", margin=0.5, **CaseSamples(pairs=pairs(3)).as_stored())
    bad.metrics["time"].low, bad.metrics["time"].high = 9 / high, high
    assert has_fix_status(CaseSamples(pairs=pairs(2.2), margin=0.5), bad) == is_told


def test_a_loop_that_is_slower_by_no_more_than_the_machine_drifts_contradicts_nothing():
    samples = pairs()
    for number, pair in enumerate(samples):
        for sample in (pair.baseline, pair.candidate):
            sample.turns = [[turn[0] * (1.3 if number % 2 else 1)] for turn in sample.turns]
    assert CaseSamples(pairs=samples, loops=plain_loops(seconds=lambda call: 0.012)).verdict == "unchanged"


def test_a_gain_that_plain_loops_do_not_show_is_no_improvement():
    assert CaseSamples(pairs=pairs(0.3), loops=plain_loops(1)).verdict == "inconclusive"
    assert CaseSamples(pairs=pairs(0.3), loops=plain_loops(4)).verdict == "unchanged"


def test_where_loops_decide_they_judge_every_figure():
    slower = plain_loops(4, seconds=lambda call: 0.05)
    series = CaseSamples(figures=("growth", "time"), audit="loops", pairs=pairs()[:1], loops=slower)
    assert (series.verdict, series.metric) == ("regressed", "time")


def test_a_leak_regresses_peak_memory_too():
    series = CaseSamples(figures=("host_memory", "growth"), pairs=pairs(), loops=plain_loops(4, host_growth=0.01))
    assert series.verdict == "regressed"


@pytest.mark.parametrize(
    ("sizes", "rate"),
    [
        (range(0, 25 << 20, 1 << 20), 0.1),
        ([min(size, 8 << 20) for size in range(0, 25 << 20, 1 << 20)], None),
        ([0] * 12 + [50 << 20] * 13, None),
        ([(n % 3) << 24 for n in range(25)], None),
    ],
)
def test_only_memory_that_keeps_rising_is_growth(sizes, rate):
    assert growth.per_call(list(sizes), calls_per_reading=10) == pytest.approx(rate)


def test_a_larger_budget_buys_more_calls():
    series = CaseSamples(pairs=pairs())
    assert wanted_calls(series, 600) == pytest.approx(5 * wanted_calls(series, 120), rel=0.01)
    assert wanted_calls(series, 1) == 40


@pytest.mark.parametrize(
    ("load", "threads", "cpu_time", "verdict"),
    [
        (0.1, (2, 1), (0.02, 0.01), "unchanged"),
        (1.0, (1, 1), (0.01, 0.01), "unchanged"),
        (2.0, (1, 1), (0.005, 0.005), "unchanged"),
        (1.0, (2, 1), (0.01, 0.01), "inconclusive"),
        (1.0, (2, 2), (0.01, 0.01), "inconclusive"),
        (2.0, (1, 0), (0.005, 0.0), "inconclusive"),
    ],
)
def test_load_that_could_turn_the_ratio_round_allows_no_reassurance(load, threads, cpu_time, verdict):
    sides = ({"working_threads": n, "cpu_time": cpu} for n, cpu in zip(threads, cpu_time, strict=True))
    series = CaseSamples(pairs=pairs(1, *sides, load=load, timed_seconds=1), loops=plain_loops(), cores=2)
    assert series.verdict == verdict
    assert series.judgement.load == (load if load > 0.3 else None)


@pytest.mark.parametrize(("load", "is_left_out"), [(1.0, True), (0.0, False)])
def test_one_slow_pair_is_left_out_only_if_other_programs_disturbed_it(load, is_left_out):
    threads = {"working_threads": 2}
    *quiet, _ = pairs(1, threads, threads, load=0, timed_seconds=1)
    slow = pairs(30, threads, threads, load=load, timed_seconds=20 if load else 1)[-1]
    series = CaseSamples(pairs=[*quiet, slow], loops=plain_loops(), cores=2)
    assert (series.verdict, series.deciding.pairs) == (("unchanged", 11) if is_left_out else ("inconclusive", 12))


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "inconclusive"), (0.5, "inconclusive"), (3, "regressed")])
def test_fewer_threads_can_show_a_regression_but_give_no_reassurance(ratio, verdict):
    assert CaseSamples(pairs=pairs(ratio), audit="none", threads_capped=True).verdict == verdict


def script(*ratios, small=0):
    rng = random.Random(0)
    samples = pairs(once=True)
    for pair in samples:
        pair.regions = {
            region.key: ([0.1], [0.1 * ratio * rng.gauss(1, 0.005)])
            for region, ratio in zip(LINES, ratios, strict=True)
        }
    large = len(LINES) - small
    return CaseSamples(
        pairs=samples, method="fresh", regions=LINES[:large], small_regions=LINES[large:], regions_decide=True
    )


@pytest.mark.parametrize(
    ("ratios", "small", "verdict", "line"),
    [
        ((1, 2, 3), 0, "regressed", 3),
        ((0.2, 1.5, 1), 0, "regressed", 2),
        ((0.2, 1.05, 1), 0, "inconclusive", 2),
        ((0.2, 0.5, 1), 0, "improved", 1),
        ((1, 1, 5), 1, "regressed", 3),
    ],
)
def test_the_gravest_region_leads(ratios, small, verdict, line):
    series = script(*ratios, small=small)
    assert series.verdict == verdict
    assert series.judgement.lead.region.lines == (line, line)


def test_a_small_region_is_left_out_unless_it_is_much_slower():
    series = script(1, 1, 1.1, small=1)
    assert series.verdict == "unchanged"
    assert [each.region for each in series.judgement.regions] == LINES[:2]


@pytest.mark.heavy
@pytest.mark.parametrize("luck", [0, 0.03])
def test_all_figures_together_seldom_raise_a_false_alarm(luck):
    rng = random.Random(11)
    runs = [sampled(rng, [1], None, luck, 0.03, 5, 2, every_figure=True)[0][0].verdict for _ in range(200)]
    assert runs.count("regressed") + runs.count("improved") <= 1
    assert runs.count("unchanged") >= 0.8 * len(runs)


def test_rounding_to_ticks_does_not_make_a_quiet_machine_busy():
    rng = random.Random(0)
    [pair, *_] = pairs()

    def brief(others_seconds):
        return pair.model_copy(update={"timed_seconds": 0.001, "load": others_seconds / 0.001})

    quiet = [[brief(rng.gauss(0, load.TICK)) for _ in range(400)] for _ in range(50)]
    assert [load.mean_load(each) for each in quiet] == [0] * 50
    assert load.mean_load([brief(rng.gauss(0.004, load.TICK)) for _ in range(400)]) > 3


def test_a_workers_cpu_time_is_counted_below_a_tick():
    burn = "end = time.process_time() + 0.003\nwhile time.process_time() < end: pass"
    command = [sys.executable, "-uc", f"import time\nprint()\ninput()\n{burn}\nprint()\ninput()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as worker:
        team = types.SimpleNamespace(processes=[worker])
        worker.stdout.readline()
        before = load_meter._cpu_seconds(team).exact_total
        worker.stdin.write(b"\n")
        worker.stdout.readline()
        used = load_meter._cpu_seconds(team).exact_total - before
        worker.kill()
    assert 0.003 <= used < 0.009
