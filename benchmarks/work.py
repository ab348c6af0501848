"""Counting work on the simulated device: how soon, how steady, and how true its peak is."""

import time
from collections.abc import Iterator
from pathlib import Path

import kit
from benchmarks.rows import Options, Row

CONVNEXT = """
import torch
from transformers import ConvNextV2Config, ConvNextV2Model

config = ConvNextV2Config(depths=[3, 3, 27, 3], hidden_sizes=[192, 384, 768, 1536])
net, pixels = ConvNextV2Model(config).cuda(), torch.randn(1, 3, 224, 224, device="cuda")


def work():
    net.zero_grad()
    net(pixel_values=pixels).last_hidden_state.mean().backward()
"""
MODELS = """
import torch
from transformers import AutoConfig, AutoModel

SMALL = dict(num_hidden_layers=2, hidden_size=512, intermediate_size=1024, num_attention_heads=8)
DECODER = dict(SMALL, num_key_value_heads=4, head_dim=64, vocab_size=32000)
SIZES = dict(bert={}, gpt2={}, t5={}, vit={}, resnet={}, convnextv2={}, swin={}, llama=DECODER, qwen2=DECODER)
SIZES["mobilenet_v2"] = {}


def setup(name, device):
    model = AutoModel.from_config(AutoConfig.for_model(name, **SIZES[name])).to(device)
    is_text = model.main_input_name == "input_ids"
    data = torch.randint(5, 999, (4, 128), device=device) if is_text else torch.randn(4, 3, 224, 224, device=device)
    more = {"decoder_input_ids": data} if model.config.is_encoder_decoder else {}
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)

    def step():
        optimizer.zero_grad()
        model(data, **more).last_hidden_state.mean().backward()
        optimizer.step()

    return step
"""
NAMES = ("bert", "gpt2", "t5", "llama", "qwen2", "vit", "swin", "resnet", "convnextv2", "mobilenet_v2")


def _saved(options: Options, source: str) -> Path:
    path = options.folder() / "counted.py"
    path.write_text(source)
    return path


def convnext(options: Options) -> Iterator[Row]:
    sides = "transformers==4.50.3", "transformers==4.51.3"
    plan = kit.plan(_saved(options, CONVNEXT), *sides, device="simulated")
    # The first run builds the environments.
    kit.run(plan, options.folder())
    began = time.perf_counter()
    lead = kit.run(plan, options.folder()).main[0].work.lead
    seconds = time.perf_counter() - began
    holds = seconds < 60 and lead.kind == "decomposition"
    yield Row("ConvNeXtV2 large, simulated", "the SVD in under 60 s", f"{lead.function}, {seconds:.0f} s", holds)


def identical(options: Options) -> Iterator[Row]:
    plan = kit.plan(_saved(options, CONVNEXT), "host", "host", device="simulated")
    same = [kit.run(plan, options.folder()).main[0].work.is_same for _ in range(options.count(20))]
    yield Row("Identical sides, simulated", "all the same", f"{sum(same)} of {len(same)}", options.judged(all(same)))


def peaks(options: Options) -> Iterator[Row]:
    path, cases = _saved(options, MODELS), [{"name": name} for name in NAMES]
    real, simulated = (
        kit.compare(path, "host", "host", cases=cases, metric="tensor_memory", device=device, out=options.folder())
        for device in ("cpu", "simulated")
    )
    for name, one, other in zip(NAMES, real.main, simulated.main, strict=True):
        truth, counted = one.deciding.baseline, other.deciding.baseline
        figures = f"{counted:.1f} MiB against {truth:.1f}"
        yield Row(f"The simulated peak of {name}", "within 5%", figures, abs(counted / truth - 1) < 0.05)
