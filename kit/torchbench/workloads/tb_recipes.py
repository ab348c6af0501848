"""The train and eval step of each family of models, following TorchBench."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

import torch
from torch.nn import functional

# isort: split
import tb_nets
import tb_values
import tb_zoo

Step = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Case:
    """What a recipe is asked for."""

    name: str
    train: bool
    device: torch.device
    batch: int

    @property
    def precision(self) -> torch.dtype:
        """The type of weights and inputs in the families that halve them for CUDA eval."""
        return torch.float16 if self.device.type == "cuda" and not self.train else torch.float32

    def module(self, dtype: torch.dtype = torch.float32, spread: float | None = None) -> torch.nn.Module:
        """Return the model in place, and seed the inputs that are drawn next."""
        module = tb_zoo.build(self.name)
        tb_values.seed_weights(module, spread)
        torch.manual_seed(tb_zoo.SEED)
        return module.to(self.device, dtype).train(self.train)


@dataclass(frozen=True)
class Training:
    """A step that runs forward, backward and the optimizer."""

    loss: Step
    optimizer: torch.optim.Optimizer
    zero_grad: bool = True

    def __call__(self) -> torch.Tensor:
        if self.zero_grad:
            self.optimizer.zero_grad()
        value = self.loss()
        value.backward()
        self.optimizer.step()
        return value.detach()


@dataclass(frozen=True)
class Inference:
    forward: Step

    def __call__(self) -> torch.Tensor:
        with torch.no_grad():
            return self.forward()


def _vision(case: Case) -> Step:
    torch.backends.cudnn.benchmark = True
    module = case.module(case.precision)
    images = torch.randn(case.batch, 3, 224, 224).to(case.device, case.precision)
    if not case.train:
        return Inference(lambda: module(images))
    targets = torch.rand(case.batch, 1000).to(case.device)
    optimizer = torch.optim.Adam(module.parameters())
    return Training(lambda: functional.cross_entropy(module(images), targets), optimizer)


def _timm(case: Case) -> Step:
    torch.backends.cudnn.benchmark = True
    module = case.module(case.precision)
    images = torch.randn(case.batch, *module.default_cfg["input_size"]).to(case.device, case.precision)
    if not case.train:
        return Inference(lambda: module(images))
    targets = torch.randint(module.num_classes, (case.batch,)).to(case.device)
    optimizer = torch.optim.SGD(module.parameters(), lr=1e-4, momentum=0.9, weight_decay=1e-4)
    return Training(lambda: functional.cross_entropy(module(images), targets), optimizer)


def _transformers(case: Case) -> Step:
    module = case.module(case.precision, spread=0.02)
    train_length, eval_length, cpu_length = tb_zoo.look_up(case.name).tokens
    length = train_length if case.train else cpu_length if case.device.type == "cpu" else eval_length
    tokens, labels = torch.randint(module.config.vocab_size, (2, case.batch, length)).to(case.device)
    if case.train:
        optimizer = torch.optim.Adam(module.parameters(), lr=1e-3)
        # TorchBench lets these gradients accumulate.
        return Training(lambda: module(input_ids=tokens, labels=labels).loss, optimizer, zero_grad=False)
    if case.name.endswith("_generate"):
        return Inference(lambda: module.generate(tokens, min_new_tokens=256, max_new_tokens=256))
    decoder = {"decoder_input_ids": tokens} if module.config.is_encoder_decoder else {}
    return Inference(lambda: module(input_ids=tokens, **decoder).logits)


def _graph(case: Case) -> Step:
    if case.batch != 1:
        raise NotImplementedError(f"{case.name} takes one graph, so its batch size cannot be {case.batch}.")
    module = case.module()
    nodes = torch.randn(10_000, 64).to(case.device)
    edges = torch.randint(len(nodes), (2, 200_000)).to(case.device)

    def train() -> torch.Tensor:
        loss = module(nodes, edges).mean()
        loss.backward()
        return loss.detach()

    return train if case.train else Inference(lambda: module(nodes, edges))


def _dcgan(case: Case) -> Step:
    judge = case.module(spread=0.02)
    images = torch.randn(case.batch, 3, 64, 64).to(case.device)
    if not case.train:
        # TorchBench leaves autograd on here.
        return lambda: judge(images).detach()
    forger = tb_nets.generator()
    tb_values.seed_weights(forger, spread=0.02)
    forger.to(case.device)
    judging, forging = (torch.optim.Adam(net.parameters(), 2e-4, (0.5, 0.999)) for net in (judge, forger))

    def backward(shown: torch.Tensor, label: float) -> torch.Tensor:
        scores = judge(shown)
        loss = functional.binary_cross_entropy(scores, torch.full_like(scores, label))
        loss.backward()
        return loss.detach()

    def train() -> torch.Tensor:
        for _ in range(5):
            judging.zero_grad()
            backward(images, 1.0)
            fakes = forger(torch.randn(case.batch, tb_nets.LATENT, 1, 1, device=case.device))
            backward(fakes.detach(), 0.0)
            judging.step()
            forging.zero_grad()
            loss = backward(fakes, 1.0)
            forging.step()
        return loss

    return train


def _unet(case: Case) -> Step:
    module = case.module()
    images = torch.rand(case.batch, 3, 640, 959).to(case.device)
    mixed = case.device.type == "cuda"

    def forward() -> torch.Tensor:
        with torch.autocast("cuda", enabled=mixed):
            return module(images)

    if not case.train:
        return Inference(forward)
    masks = torch.randint(2, (case.batch, 640, 959)).to(case.device)
    optimizer = torch.optim.RMSprop(module.parameters(), lr=1e-5, weight_decay=1e-8, momentum=0.9)
    scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    scaler = scaler(enabled=mixed)

    def train() -> torch.Tensor:
        optimizer.zero_grad()
        scores = forward().float()
        guess, truth = scores.softmax(dim=1), functional.one_hot(masks, 2).movedim(3, 1)
        dice = 2 * (guess * truth).sum((0, 2, 3)) / (guess + truth).sum((0, 2, 3))
        loss = functional.cross_entropy(scores, masks) + 1 - dice.mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    return train


RECIPES: dict[str, Callable[[Case], Step]] = {
    "torchvision": _vision,
    "timm": _timm,
    "transformers": _transformers,
    "torch_geometric": _graph,
    "dcgan": _dcgan,
    "unet": _unet,
}
