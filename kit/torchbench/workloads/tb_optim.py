"""What an optimizer's step needs round it: parameters, TorchBench's flags, compiling, and a release's refusals."""

import torch
import torchvision  # noqa: F401  (imported once here rather than in every sample)

# isort: split
import ast
import contextlib
import re
from collections.abc import Iterator
from typing import Any, Callable

import tb_values
import tb_zoo

_COMPILED = "(pt2)"

# torch has no exception type for a refusal, so it is told from a fault by its wording.
_REFUSAL = re.compile(
    r"not (yet |currently )?support|requires all the params|must be (on supported devices|CUDA tensors)"
    r"|cannot be `True` together",
    re.IGNORECASE,
)


class Case:
    """`parameters` have the model's shapes, with gradients. `options` are the flags as the optimizer's keywords."""

    def __init__(self, model: str, optimizer: str, flags: str, device: str) -> None:
        self.flags = flags.strip()
        self.name = f"{optimizer} with {self.flags} on {device}"
        self.options = _options(self.flags.removeprefix(_COMPILED))
        if optimizer == "SGD":
            self.options.setdefault("lr", 0.01)
        if not isinstance(getattr(torch.optim, optimizer, None), type):
            raise NotImplementedError(f"torch {torch.__version__} has no optimizer {optimizer!r}.")
        if optimizer in ("SparseAdam", "LBFGS"):
            raise NotImplementedError(f"{optimizer} cannot step on dense gradients alone.")
        # SGD's foreach code adds the Nesterov term into the gradients, so reused ones overflow within
        # a few hundred steps. Zeros stay put and cost the same arithmetic.
        scale = 0.0 if self.options.get("nesterov") else 1.0
        self.parameters = _parameters(model, tb_zoo.require_device(device), scale)

    @contextlib.contextmanager
    def may_be_refused(self) -> Iterator[None]:
        """A case that this release or device does not support is listed as that, and not as a failure."""
        try:
            yield
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            unknown_option = any(f"unexpected keyword argument '{name}'" in reason for name in self.options)
            if unknown_option or _REFUSAL.search(reason):
                raise NotImplementedError(f"torch {torch.__version__} refuses {self.name}: {reason}") from error
            raise

    def timed(self, step: Callable[[], Any]) -> Callable[[], None]:
        """Return the function to time. With "(pt2) " before the flags, its first call compiles the step."""
        is_compiled, is_first = self.flags.startswith(_COMPILED), True
        with self.may_be_refused():
            run = torch.compile(step, backend="inductor") if is_compiled else step

        def timed_step() -> None:
            nonlocal is_first
            if not is_first:
                run()
                return
            is_first = False
            with self.may_be_refused():
                run()
                if is_compiled:
                    # The first step makes the optimizer's state, and SGD with momentum then compiles again.
                    run()

        return timed_step


def _options(flags: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for word in flags.split(","):
        name, equals, value = (part.strip() for part in word.partition("="))
        if not name.isidentifier():
            raise ValueError(f"Cannot read the flags {flags!r}. Write them like 'foreach, momentum=0.9'.")
        if equals:
            try:
                options[name] = ast.literal_eval(value)
            except (SyntaxError, ValueError):
                raise ValueError(f"In the flags, {name} needs a number, True or False, not {value!r}.") from None
        elif name != "default":
            options[name.removeprefix("no_")] = not name.startswith("no_")
    return options


def _parameters(model: str, device: torch.device, gradient_scale: float) -> list[torch.Tensor]:
    values = (tb_values.noise(0) - 0.5).to(device)
    gradients = (tb_values.noise(1) * gradient_scale).to(device)
    parameters = []
    for shape, dtype in tb_zoo.parameter_shapes(model):
        # As in TorchBench, these do not require grad, even under `differentiable`.
        parameter = tb_values.fill(torch.empty(shape, dtype=dtype, device=device), values)
        parameter.grad = tb_values.fill(torch.empty_like(parameter), gradients)
        parameters.append(parameter)
    if not parameters:
        raise NotImplementedError(f"{model} has no parameters to step.")
    return parameters
