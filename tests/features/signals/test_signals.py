import json
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kit.base.errors import InputError
from kit.features.signals.claims import Claim
from kit.features.signals.reading import SIZE_LIMIT, read_signal
from kit.torchbench.grid import OPTIMIZERS, implementation

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

LATENCY = "test_train[vgg16-cpu-eager]_latency"
MEMORY = "test_eval[hf_Bart-cuda-eager]_gmem"
STEP = "alexnet, SGD, cpu, (pt2) foreach, momentum=0.9"


def read(*texts):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.txt") for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return read_signal(paths)


def issue(*lines):
    head = ["Base PyTorch commit: 00aa11", "Affected PyTorch commit: 22bb33", "Affected Tests:"]
    return "\n".join([*head, *lines, "", "cc @owner"])


def metrics(values, **environ):
    return json.dumps({"name": "nightly", "environ": environ, "metrics": values})


def deltas(signal):
    return [claim.delta for claim in signal.claims]


def test_an_issue_gives_its_claims_and_commits():
    signal = read(issue(f"- {STEP}: +41.00000%", f"- {MEMORY}: -9.50000%"))
    assert signal.claims == (
        Claim(STEP, 0.41, "optimizer", "alexnet", "cpu", "latency", "SGD", "(pt2) foreach, momentum=0.9"),
        Claim(MEMORY, -0.095, "model", "hf_Bart", "cuda", "gmem", mode="eval", backend="eager"),
    )
    assert (signal.baseline_commit, signal.commit, signal.unread, signal.notes) == (
        "00aa11",
        "22bb33",
        (),
        (),
    )


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("test_eval[dcgan-cpu-jit]", ("model", "dcgan", "cpu", "latency", "jit")),
        ("test_eval[dcgan-cuda:1-eager]_watts", ("model", "dcgan", "cuda:1", None, "eager")),
        ("vgg16-train_cmem", ("model", "vgg16", "cpu", "cmem", "eager")),
        (
            "compile_time, vgg16, Adam, cuda, (pt2) fused",
            ("optimizer", "vgg16", "cuda", "compile_time", None),
        ),
        (
            "model=vgg16, test=train, device=cpu, bs=2, extra_args=['--a', 'b'], metric=cpu_peak_mem",
            ("model", "vgg16", "cpu", "cmem", None),
        ),
        ("v3_score", ("unknown", None, None, None, None)),
    ],
)
def test_key_styles(key, expected):
    (claim,) = read(issue(f"- {key}: +20.0%")).claims
    assert (claim.kind, claim.model, claim.device, claim.metric, claim.backend) == expected
    assert (claim.test, claim.delta) == (key, 0.2)


@pytest.mark.parametrize(
    "line",
    [
        f"{LATENCY}: \N{MINUS SIGN}12.5\N{NO-BREAK SPACE}%",
        f"> - [ ] `{LATENCY}`: **-12.5%**",
        f"3. {LATENCY} : -12,5%",
        f"| {LATENCY} | -12.5% |",
        f"{LATENCY}\t-12.5%",
        f"<li>{LATENCY}: -12.5%</li>",
        r"* test\_train\[vgg16-cpu-eager\]\_latency: -12.5%",
    ],
)
def test_markup_does_not_change_a_claim(line):
    assert read(issue(line)).claims == read(issue(f"{LATENCY}: -12.5%")).claims


@pytest.mark.parametrize("value", ["+15.0%, -18.0%", "ok -> error: 90% of memory in use", "+inf%"])
def test_a_change_that_is_not_one_number_is_kept_as_a_note(value):
    (claim,) = read(issue(f"- {LATENCY}: {value}")).claims
    assert claim.delta is None
    assert value in claim.note


@pytest.mark.parametrize(
    "line",
    [
        f"{LATENCY}: +12.3",
        f"{LATENCY}: +1,250%",
        f"{LATENCY}: -140%",
        f"{LATENCY}: +9% {MEMORY}: +8%",
        f"{LATENCY} +9%",
        "test_eval[res",
        "alexnet, Ad",
    ],
)
def test_a_line_that_cannot_be_read_is_reported(line):
    signal = read(issue(line))
    assert not signal.claims
    (entry,) = signal.unread
    assert entry.startswith("line 4: ")
    assert entry.endswith(line)


def test_values_of_dropped_and_added_tests_are_not_changes():
    lines = ["Tests that were no longer run on treatment commit:", f"- {LATENCY}: 31.5"]
    lines += ["Tests that were newly added on treatment commit:", f"- {MEMORY}: 2"]
    dropped, added = read(issue(*lines)).claims
    assert dropped.delta is added.delta is None
    assert "no longer run" in dropped.note
    assert "newly added" in added.note


def test_old_fractions_are_rescaled_only_when_nothing_else_fits():
    old = read(issue(f"- {LATENCY}: +0.25000%", f"- {MEMORY}: +1.50000%"))
    assert deltas(old) == [0.25, 1.5]
    assert "fractions" in old.notes[0]
    mixed = read(issue(f"- {LATENCY}: +0.25000%", f"- {MEMORY}: +15.00000%"))
    assert deltas(mixed) == [0.0025, 0.15]
    assert "read as written" in mixed.notes[0]
    late = read("Treatment PyTorch version: 2.4.0.dev20240505+cpu\n" + issue(f"- {LATENCY}: +0.25000%"))
    assert (deltas(late), late.version) == ([0.0025], "2.4.0.dev20240505+cpu")


def test_an_issue_may_list_nothing():
    signal = read(issue())
    assert not signal.claims
    assert signal.notes == ("The signal lists no affected tests.",)


BISECTION = [
    {
        "commit1": "aaa",
        "commit1_digest": {"name": "nightly", "metrics": {LATENCY: 200.0, MEMORY: 16.0}},
        "commit2": "bbb",
        "commit2_digest": {"name": "nightly", "metrics": {LATENCY: 250.0, MEMORY: 12.0}},
    }
]


@pytest.mark.parametrize("dump", [json.dumps, repr, lambda value: json.dumps(value, indent=2)])
def test_a_bisection_cut_anywhere_never_gives_a_wrong_change(dump):
    block = dump(BISECTION)
    assert deltas(read(f"Bisection result:\n```\n{block}\n```\ncc @owner")) == [0.25, -0.25]
    for length in range(len(block)):
        signal = read(f"Bisection result:\n```\n{block[:length]}")
        assert all(claim.delta in (None, {LATENCY: 0.25, MEMORY: -0.25}[claim.test]) for claim in signal.claims)
        assert signal.unread or "cut short" in signal.notes[0]


def test_result_json_does_not_repeat_listed_tests():
    text = issue(f"- {LATENCY}: +30.0%") + "\nResult json:\n" + json.dumps({"result": BISECTION}, indent=1)
    signal = read(text)
    assert (deltas(signal), signal.unread) == ([0.3], ())


REGRESSION = f"""\
control_env: {{pytorch_git_version: 1234e56, pytorch_version: 2.10}}
treatment_env: {{pytorch_git_version: 0012345}}
details:
  {LATENCY}: {{control: 2, treatment: 3, delta: 5e-1}}
  {MEMORY}: {{control: pass, treatment: failed, delta: pass -> failed}}
  {STEP}: {{control: 2, treatment: 3, delta: 50}}
  vgg16-eval_cmem: {{control: 2}}
treatment_only_metrics:
  vgg16-eval_latency: 4.5
"""


def test_regression_yaml():
    signal = read(REGRESSION)
    assert deltas(signal) == [0.5, None, 50, None]
    assert "+50.0% instead" in signal.claims[2].note
    assert (signal.baseline_commit, signal.commit, signal.baseline_version) == ("1234e56", "0012345", "2.10")
    assert [entry[:7] for entry in signal.unread] == ["line 7:"]


def test_regression_yaml_as_pasted():
    pasted = REGRESSION.replace("\n  ", "\n\t").replace(": ", ":\N{NO-BREAK SPACE}")
    assert read(f"```yaml\n{pasted}```\n").claims == read(REGRESSION).claims


def test_regression_yaml_that_ends_part_way():
    signal = read(REGRESSION[: REGRESSION.index("treatment: failed")])
    assert deltas(signal) == [0.5]
    assert signal.unread[0].startswith("line 5: ")


def test_regression_yaml_may_repeat_a_test_and_carry_tags():
    signal = read(f"details:\n  {LATENCY}: !!python/object:Detail {{delta: 0.5}}\n  {LATENCY}: {{delta: 0.25}}\n")
    assert deltas(signal) == [0.5, 0.25]
    assert "more than once" in signal.notes[0]


def test_two_metrics_files():
    control = metrics({LATENCY: 4, MEMORY: "skip", STEP: 0, "a-eval_cmem": 1, "b-eval_cmem": 1}, device="T4")
    treatment = metrics({LATENCY: 5, MEMORY: 2, STEP: 1, "a-eval_cmem": 1, "c-eval_cmem": 1}, device="L4")
    signal = read(control, treatment)
    assert deltas(signal) == [0.25, None, None, 0, None, None]
    assert all(claim.note for claim in signal.claims[1:])
    assert "T4 and L4" in signal.notes[1]


ALIASES = "details:\n  a0: &a0 [x]\n" + "".join(
    f"  a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}]\n" for level in range(15)
)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ((), "0 were given"),
        (("",), "no TorchBench signal"),
        ((metrics({LATENCY: 1}),), "one metrics file"),
        ((metrics({LATENCY: 1}), metrics({MEMORY: 1})), "share no test"),
        ((metrics({LATENCY: 1}), issue()), "not JSON"),
        (('{"metrics": {"a": 1, "a": 2}}',) * 2, "two different values"),
        (("[" * 100_000,) * 2, "Two files must"),
        ((ALIASES,), "aliases"),
        (("details: " + "[" * 30 + "]" * 30,), "levels"),
        (("details: [",), "not valid YAML"),
        ((" " * (SIZE_LIMIT + 1),), "larger than"),
    ],
)
def test_refusals(texts, message):
    with pytest.raises(InputError, match=message):
        read(*texts)


models = st.from_regex(r"[A-Za-z][A-Za-z0-9_]{0,12}", fullmatch=True)
labels = st.sampled_from([(name, flags) for name, sets in OPTIMIZERS.items() for flags in sets])
keys = st.one_of(
    st.builds("test_train[{}-cuda-eager]_{}".format, models, st.sampled_from(["latency", "cmem", "gmem"])),
    st.builds("{0}, {1[0]}, cpu, {2}{1[1]}".format, models, labels, st.sampled_from(["", "(pt2) "])),
)
changes = st.dictionaries(keys, st.floats(-0.99, -0.08) | st.floats(0.08, 30), min_size=1, max_size=6)


@pytest.mark.heavy
@seeded
@given(changes, st.sampled_from(["", "- ", "  * "]), st.sampled_from(["\n", "\r\n"]))
def test_every_format_reads_back_what_was_written(written, bullet, line_end):
    lines = [f"{bullet}{key}: {delta:+.5%}" for key, delta in written.items()]
    details = {key: {"control": 1, "treatment": 1 + delta, "delta": delta} for key, delta in written.items()}
    for signal in (
        read(issue(*lines).replace("\n", line_end)),
        read(yaml.safe_dump({"details": details})),
        read(metrics(dict.fromkeys(written, 1)), metrics({key: 1 + delta for key, delta in written.items()})),
    ):
        assert {claim.test: claim.delta for claim in signal.claims} == pytest.approx(written, abs=1e-6)
        assert not signal.unread
        assert not any(claim.note for claim in signal.claims if claim.kind != "optimizer")


@pytest.mark.heavy
@seeded
@given(changes, st.data())
def test_a_cut_list_loses_no_line_and_misreads_none(written, data):
    text = "\n".join(f"{key}: {delta:+.5%}" for key, delta in written.items())
    kept = text[: data.draw(st.integers(1, len(text)))]
    signal = read(f"Affected Tests:\n{kept}")
    assert len(signal.claims) + len(signal.unread) == len(kept.splitlines())
    assert all(claim.delta == pytest.approx(written[claim.test], abs=1e-6) for claim in signal.claims)


@seeded
@given(st.sampled_from([REGRESSION, issue(f"{STEP}: +9%"), f"Result json: {json.dumps(BISECTION)}"]), st.data())
def test_damage_gives_a_signal_or_an_input_error(text, data):
    at = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.text(max_size=5) | st.text("[]{}:,'\"&*-\n ", max_size=5))
    try:
        signal = read(text[:at] + junk + text[at + data.draw(st.integers(0, 9)) :])
    except InputError:
        return
    assert all(claim.note for claim in signal.claims if claim.delta is None)


def test_the_grid_has_67_dense_configurations():
    assert (len(OPTIMIZERS), sum(map(len, OPTIMIZERS.values()))) == (11, 67)


@pytest.mark.parametrize(
    ("flags", "device", "expected"),
    [
        ("default", "cpu", "for-loop"),
        ("amsgrad, maximize", "cuda:0", "foreach"),
        ("no_foreach", "cuda", "for-loop"),
        ("differentiable", "cuda", "for-loop"),
        ("foreach, momentum=0.9", "cpu", "foreach"),
        ("fused, capturable", "cuda", "fused"),
        ("(pt2) fused", "cuda", "compiled"),
    ],
)
def test_implementation(flags, device, expected):
    assert implementation(flags, device) == expected
