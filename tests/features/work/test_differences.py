import random
from collections import Counter

import pytest
import simulated

from kit.api import view_of
from kit.features.work import counting, differences, wording
from kit.features.work.probe.messages import Operation, Place
from kit.features.work.records import Record
from kit.model.comparison import Comparison
from kit.report.text import plain_text


def run(function, name, shape=(1000,), dtype="float32", effect="", line=1):
    tensors = ((dtype, shape),)
    moved = 2 * shape[0] * int(dtype[-2:]) // 8
    return Place("model.py", function, line), Operation(name, tensors, tensors, effect, True, moved=moved)


def record(*calls, alive=(), code=None):
    at_peak = Counter((Place("model.py", function, 1), size) for function, size in alive)
    return Record([Counter(call) for call in calls], sum(size for _, size in alive), at_peak, [], code or {}, {})


@pytest.mark.parametrize("seed", range(20))
def test_work_that_only_moves_is_the_same(seed):
    rng = random.Random(seed)
    work = [(rng.choice(["mm", "add", "relu"]), (rng.choice([10, 1000]),)) for _ in range(50)]
    old, new = (
        [run(rng.choice(names), *one, line=rng.randrange(9)) for one in rng.sample(work, len(work))]
        for names in (["A.forward", "f"], ["B.forward", "f", "g"])
    )
    assert differences.compare(record(old), record(new)).is_same


def test_a_new_kind_leads_even_where_the_total_falls():
    old = [run("attend", "mm")] * 500 + [run("GRN.forward", "linalg_vector_norm")] * 36
    new = [run("attend", "mm")] * 100 + [run("mask", "mul")] * 90 + [run("GRN.forward", "_linalg_svd", line=7)] * 36
    work = differences.compare(record(old), record(new))
    assert work.totals["operators"] == (536, 226)
    assert wording.sentence(work.lead) == "`GRN.forward`, line 7, now runs 36 SVDs in place of 36 vector norms."


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "decomposition") for name in ("_linalg_eigh", "linalg_lu_factor_ex", "linalg_inv_ex", "_linalg_det")),
        *((name, "operators") for name in ("relu_", "gelu_backward", "_weight_norm_interface")),
    ],
)
def test_only_a_whole_word_makes_an_operator_a_decomposition(name, kind):
    assert differences.compare(record([]), record([run("f", name)])).lead.kind == kind


def test_added_work_is_put_down_to_the_function_that_gained_it():
    shared = [run("first", "add"), run("second", "add")] * 10
    work = differences.compare(record(shared), record([run("second", "add")] * 5 + shared))
    assert [(change.function, change.added) for change in work.changes] == [("second", {"add": 5})]


def test_a_larger_shape_is_put_down_to_where_it_begins():
    old, new = ([run(name, "mul", (size,)) for name in ("pad", "attend", "project")] for size in (100, 400))
    [change] = differences.compare(record(old), record(new)).changes
    assert (change.kind, change.function, change.followers) == ("larger shape", "pad", 2)


def test_code_that_is_the_same_points_to_the_changed_code_before_it():
    old, new = (
        record(
            [run("prepare", "cat", (small,)), run("attend", "mm", (large,))], code={"prepare": [code], "attend": ["a"]}
        )
        for small, large, code in ((1, 10_000, "b"), (2, 40_000, "c"))
    )
    work = differences.compare(old, new)
    assert wording.changed_code(work, work.lead).endswith("The nearest code that has changed is `prepare`.")


def test_a_smaller_shape_is_no_new_work_but_not_the_same_work():
    work = differences.compare(record([run("f", "mul", (400,))]), record([run("f", "mul", (100,))]))
    assert (work.changes, work.is_same) == ([], False)


def test_what_varies_between_the_baselines_own_runs_is_no_change():
    old, new, again = (record([run("loop", "mm")] * count) for count in (100, 300, 120))
    work = differences.compare(old, new, again)
    assert (work.changes, work.is_same) == ([], False)


def test_work_that_only_the_first_call_adds_is_found():
    steady = [run("f", "mm")] * 10
    work = differences.compare(record(steady, steady), record([*steady, run("table", "linalg_qr")], steady))
    assert (work.lead.function, work.is_first_call) == ("table", True)


def test_memory_that_changed_hands_is_not_added():
    old = record([], alive=[("rotate", 30 << 20)] * 100)
    new = record([], alive=[("attend", 30 << 20)] * 100 + [("mask", 2048 << 20)])
    assert [(held.function, held.added) for held in differences.compare(old, new).memory] == [("mask", 2048)]


@pytest.mark.parametrize(
    ("metric", "peak", "verdict"),
    [
        ("all", 100, "inconclusive"),
        ("all", 50, "inconclusive"),
        ("all", 200, "regressed"),
        ("time", 200, "inconclusive"),
        ("gpu_memory", 100, "inconclusive"),
        ("gpu_memory", 200, "regressed"),
        ("tensor_memory", 104, "unchanged"),
        ("tensor_memory", 50, "improved"),
    ],
)
def test_only_tensor_memory_gets_a_verdict(metric, peak, verdict):
    old, new = (record([run("f", "mm")], alive=[("f", size << 20)]) for size in (100, peak))
    comparison = Comparison(baseline="a", candidate="b", method="counted", device="simulated")
    comparison.work = differences.compare(old, new)
    counting.judge(comparison, old, new, metric)
    assert comparison.verdict == verdict
    result = simulated.result([{}])
    result.comparisons = [comparison]
    text = plain_text(view_of(result))
    assert ("Nothing was timed" in text) == (metric != "tensor_memory")
    assert metric == "tensor_memory" or not ("unchanged" in text or "no worse" in text)
