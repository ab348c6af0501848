"""A TorchBench checkout as the source of models. The checkout is a tiny one with the real one's interface."""

import json
from pathlib import Path

import planted
import pytest
from helpers import kit_here, stored, write
from pacing import budget_lasts

import kit
from kit.torchbench import sweeps

PACKAGE = """
    import importlib

    import utils

    def load_model_by_name(name):
        return importlib.import_module(f".models.{name}", __name__).Model
"""
MODEL = """
    import pathlib
    import torch
    {imports}

    class Model:
        ALLOW_CUSTOMIZE_BSIZE = {resizes}

        def __init__(self, test, device, jit, batch_size=None, extra_args=()):
            {first}
            if batch_size and not self.ALLOW_CUSTOMIZE_BSIZE:
                raise NotImplementedError("Model doesn't support customizing batch size.")
            self.module, self.inputs = torch.nn.Linear(7, 3), torch.ones(batch_size or 5, 7)

        def get_module(self):
            return self.module, (self.inputs,)

        def invoke(self):
            return {{"kit_note": f"batch {{len(self.inputs)}}", "out": self.module(self.inputs).detach()}}
"""
SIGNAL = """
    V3 Performance Signal Detected by TorchBench Userbenchmark "torch-nightly" on 'abc' #12
    Affected Tests:
    - model=plain, test=eval, device=cpu, bs=9, extra_args=[], metric=latencies: +300%
    - test_eval[fixed-cpu-eager]_latency: +300%
    - test_eval[hungry-cpu-eager]_latency: +300%
    - test_eval[broken-cpu-eager]_latency: +300%
    - test_eval[absent-cpu-eager]_latency: +300%
"""
ON_THE_HOST = ["--baseline", "host", "--version", "host", "--device", "cpu"]


@pytest.fixture
def checkout(house):
    planted.wheel(house, "1.0", "", name="helper")
    write("tb/utils.py", "")
    write("tb/install.py", "raise SystemExit('never run')")
    write("tb/torchbenchmark/__init__.py", PACKAGE)
    models = {
        "plain": {"imports": "import helper"},
        "fixed": {"resizes": False},
        "hungry": {"first": "pathlib.Path(__file__).with_name('data.pt').read_bytes()"},
        "broken": {"imports": "import gone"},
        "squeezenet1_1": {"first": "assert False, 'Please download the weights'"},
    }
    for name, own in models.items():
        source = MODEL.format(**{"imports": "", "resizes": True, "first": ""} | own)
        write(f"tb/torchbenchmark/models/{name}/__init__.py", source)
    write("tb/torchbenchmark/models/plain/requirements.txt", "helper\nnot-imported\ntorch==1.0\n")
    write("tb/torchbenchmark/models/broken/requirements.txt", "gone==3\n")
    write("signal.txt", SIGNAL)
    return "tb"


@pytest.mark.heavy
def test_a_triage_steps_the_checkout_s_models_and_says_why_others_cannot_run(checkout):
    options = ["--torchbench", checkout, *ON_THE_HOST, "--threads", "1"]
    # No label is asserted, so one pair of each model is enough. More would import torch again and again.
    with budget_lasts(2):
        done = kit_here("triage", "signal.txt", *options, "--margin", "90%", "--out", "out")
    assert done.returncode == 0, done.stdout + done.stderr
    result = stored()
    assert [each["case"]["batch_size"] for each in result["comparisons"]] == [9, 2]
    assert [each["notes"]["candidate"] for each in result["comparisons"]] == ["batch 9", "batch 5"]
    assert all("helper" in side["packages"] for side in result["environments"].values())
    hungry, broken, absent = (claim["reason"] for claim in result["claims"][2:])
    assert "`python install.py hungry`" in hungry
    assert "gone==3 cannot be installed" in broken
    assert absent == "neither the kit nor the checkout has this model"
    assert 'href="https://github.com/pytorch/benchmark/issues/12"' in Path("out/report.html").read_text()
    listed = json.loads(kit_here("triage", "out/claimed.txt", "--list", "--json", *options).stdout)
    assert [(each["test"], each["delta"]) for each in listed] == [(c["test"], c["delta"]) for c in result["claims"]]
    assert [each["built"] for each in listed] == [True, True, False, False, False]


@pytest.mark.slow
def test_an_optimizer_steps_the_checkout_s_parameters_and_the_kit_s_model_stands_in(checkout):
    def step(model, optimizer, flags, device):
        import tb_optim

        sizes = [each.numel() for each in tb_optim.Case(model, optimizer, flags, device).parameters]
        return lambda: {"kit_note": str(sum(sizes))}

    cases = sweeps.optimizer_cases(["fixed", "squeezenet1_1", "hungry"], ["SGD"], ["default"], [], checkout)
    options = {"torchbench": checkout, "step": step, "device": "cpu", "margin": "90%"}
    result = kit.run(sweeps.optimizer_sweep("host", "host", cases, **options))
    assert [each.notes.get("candidate") for each in result.main] == ["24", "1235496", None]
    assert result.main[2].failure.kind == "unsupported"
    assert "The checkout cannot build squeezenet1_1 here" in str(result)


@pytest.mark.slow
def test_a_triage_does_not_begin_a_model_that_is_too_slow_to_decide(checkout):
    first = "import time; self.invoke = lambda: time.sleep(4)"
    write("tb/torchbenchmark/models/sleepy/__init__.py", MODEL.format(imports="", resizes=True, first=first))
    write("two.txt", "".join(f"- test_eval[{name}-cpu-eager]_latency: +300%\n" for name in ("fixed", "sleepy")))
    options = {"torchbench": checkout, "device": "cpu", "margin": "90%", "budget": 60, "threads": 1}
    quick, slow = kit.triage("two.txt", baseline="host", version="host", **options).claims
    assert (quick.label, slow.label, slow.reason) == ("not reproduced", "not run", "the budget ended first")


def test_a_folder_that_is_no_checkout_is_refused():
    with pytest.raises(kit.InputError, match="no torchbenchmark/models"):
        sweeps.model_cases(["all"], ["eval"], 0, ".")
