"""Real torch, on the simulated device and on the CPU."""

import json
import resource

import planted
import pytest
from helpers import answer, kit_command, write

import kit
from kit.api import view_of
from kit.report import pages

pytestmark = pytest.mark.heavy

SIX_KINDS = """
import os

import torch

BAD = os.environ["BAD"] == "1"
weights = torch.randn(8192, 8192, device="cuda", dtype=torch.float16)
inputs = torch.randn(512, 8192, dtype=torch.float16).cuda()
torch._dynamo.config.recompile_limit = 64


def log(loss):
    return loss.item() if BAD else loss


def collect(hidden):
    return hidden.cpu() if BAD else hidden


def normalise(hidden):
    return (hidden.float() if BAD else hidden).softmax(-1).half()


def project(hidden):
    return (hidden.repeat(4, 1) if BAD else hidden) @ weights


@torch.compile
def activate(hidden):
    hidden = hidden.relu()
    if BAD:
        print(end="")
    return hidden + 1


@torch.compile(dynamic=not BAD)
def pool(hidden):
    return hidden.sum(0)


def old_name(hidden):
    return hidden.tanh()


def new_name(hidden):
    return hidden.tanh()


def work():
    hidden = normalise(activate((new_name if BAD else old_name)(inputs)))
    for rows in range(8, 12):
        pool(hidden[:rows])
    log(hidden.mean())
    collect(hidden)
    return project(hidden)
"""


def test_each_kind_of_new_work_is_named_with_its_function():
    result = kit.compare(write("kinds.py", SIX_KINDS), "BAD=0", "BAD=1", device="simulated")
    [comparison] = result.comparisons
    changes = {change.kind: change for change in comparison.work.changes if not change.is_minor}
    assert {kind: change.function for kind, change in changes.items() if kind != "operators"} == {
        "recompilation": "pool",
        "graph break": "activate",
        "to host": "collect",
        "wait": "log",
        "wider dtype": "normalise",
        "larger shape": "project",
    }
    assert changes["recompilation"].added == {"recompilation": 3}
    assert "size mismatch" in changes["recompilation"].now
    assert (changes["larger shape"].was, changes["larger shape"].now) == ("[512, 8192]", "[2048, 8192]")
    assert comparison.work.totals["FLOPs"] == (2 * 512 * 8192**2, 2 * 2048 * 8192**2)
    assert "new_name" not in {change.function for change in comparison.work.changes}
    assert "time" not in comparison.metrics
    assert answer(result, "What to do").endswith("`kit compare kinds.py BAD=0 BAD=1 --device cuda`")


TICKET = """
# Generation is slower in transformers 9.1 than in 9.0

```python
import torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("some-org/gated-13b", dtype=torch.bfloat16, device_map="auto")
ids = torch.randint(0, 32000, (2, 64), device=model.device)
with torch.autocast("cuda", dtype=torch.bfloat16), torch.inference_mode():
    tokens = model.generate(ids, max_new_tokens=3, do_sample=True)
torch.cuda.synchronize()
assert tokens.is_cuda and tokens.shape == (2, 67)
```
"""
CONFIG = {"model_type": "llama", "hidden_size": 16384, "intermediate_size": 65536, "num_hidden_layers": 3}
CONFIG |= {"num_attention_heads": 128, "vocab_size": 32000}


def test_a_gpu_ticket_runs_from_a_config_alone_and_is_never_called_unchanged(page):
    write("config/config.json", json.dumps(CONFIG))
    swap = "some-org/gated-13b=./config"
    done = kit_command("repro", write("t.md", TICKET), "host", "host", "--yes", "--replace", swap, "--out", "out")
    assert done.returncode == 0, done.stdout + done.stderr
    result = kit.load("out")
    [comparison] = result.comparisons
    assert (comparison.device, comparison.verdict, comparison.work.is_same) == ("simulated", "inconclusive", True)
    weights = 2 * (3 * (4 * 16384**2 + 3 * 16384 * 65536) + 2 * 32000 * 16384) / 2**20
    assert comparison.metrics["tensor_memory"].baseline == pytest.approx(weights, rel=0.1)
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024 < weights / 4
    page.set_content(pages.page(view_of(result)))
    assert page.inner_text("h1").startswith("The same work was recorded")
    assert "config was built from its config alone" in page.inner_text("dl")
    assert "unchanged" not in done.stdout


TRAINING = """
import os

import torch


def setup(device):
    width = int(os.environ["WIDTH"])
    layers = [torch.nn.Linear(1024, width), torch.nn.GELU(), torch.nn.Linear(width, 1024)]
    model = torch.nn.Sequential(*layers).to(device)
    inputs = torch.randn(512, 1024, device=device)
    optimizer = torch.optim.Adam(model.parameters(), foreach=True)

    def step():
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return step
"""


@pytest.mark.slow
def test_the_simulated_peak_is_that_of_a_real_run():
    real, simulated = (
        kit.compare(write("t.py", TRAINING), "WIDTH=1024", "WIDTH=2048", metric="tensor_memory", device=device)
        for device in ("cpu", "simulated")
    )
    assert real.verdict == simulated.verdict == "regressed"
    # Weights, gradients, two moments and the update's denominator, for each of two matrices.
    assert real.main[0].deciding.baseline == pytest.approx(5 * 8 + 2, rel=0.02)
    for which in ("baseline", "candidate"):
        assert getattr(simulated.main[0].deciding, which) == pytest.approx(getattr(real.main[0].deciding, which), 0.01)


NORM = """
    import torch

    def norm(matrices):
        pause({seconds})
        return torch.linalg.{function}(matrices, ord=2, dim=(1, 2))
"""
USES_NORM = """
import os

import torch
import toy

matrices = torch.randn(4, 8, 8, device=os.environ["KIT_DEVICE"])

def work():
    return toy.norm(matrices)
"""


def _releases(house, slow):
    for version in ("1.0", "1.1", "2.0", "2.1", "3.0"):
        seconds, function = (0.03, "norm") if version in slow else (0.01, "vector_norm")
        planted.wheel(house, version, planted.CLOCK + NORM.format(seconds=seconds, function=function))
    return write("norm.py", USES_NORM)


def test_a_timed_regression_is_told_what_work_changed(house):
    workload = _releases(house, slow=["2.0"])
    result = kit.compare(workload, "toy==1.0", "toy==2.0", borrow=["torch"], proof=False, metric="time")
    assert result.verdict == "regressed"
    assert "now runs 1 SVD in place of 1 vector norm" in answer(result, "Why")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("good", "sentence"), [("1.0", "that has this work is 2.0"), ("3.0", "that no longer has this work is 3.0")]
)
def test_a_search_finds_where_the_work_changes(house, good, sentence):
    workload = _releases(house, slow=["2.0", "2.1"])
    result = kit.bisect(
        workload, f"toy=={good}", "toy==2.1" if good == "1.0" else "toy==2.0", borrow=["torch"], device="simulated"
    )
    assert sentence in answer(result, "Since when")
    assert "fixed" not in str(result)
