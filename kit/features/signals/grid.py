"""TorchBench's optimizer grid, under its own labels."""

COMPILED = "(pt2) "

_PLAIN = ("default", "no_foreach", "differentiable", "foreach")
_USUAL = ("default", "maximize", "no_foreach", "differentiable", "foreach")
_ADAM = (
    "default",
    "amsgrad, maximize",
    "no_foreach",
    "differentiable",
    "foreach",
    "foreach, maximize, capturable",
    "foreach, maximize, capturable, amsgrad",
    "fused",
    "fused, amsgrad, maximize",
    "fused, capturable",
    "fused, capturable, amsgrad",
)

OPTIMIZERS: dict[str, tuple[str, ...]] = {
    "Adadelta": _USUAL,
    "Adagrad": _USUAL,
    "Adam": _ADAM,
    "AdamW": _ADAM,
    "Adamax": _USUAL,
    "ASGD": _USUAL,
    "SGD": (*_USUAL, "foreach, momentum=0.9, nesterov", "foreach, momentum=0.9"),
    "RAdam": _PLAIN,
    "Rprop": _USUAL,
    "RMSprop": _USUAL,
    "NAdam": _PLAIN,
}


def implementation(flags: str, device: str) -> str:
    """Return the code that a label selects: "for-loop", "foreach", "fused" or "compiled"."""
    if flags.strip().startswith(COMPILED.strip()):
        return "compiled"
    words = {word.replace(" ", "").removesuffix("=True") for word in flags.split(",")}
    if "fused" in words:
        return "fused"
    if "foreach" in words:
        return "foreach"
    if words & {"no_foreach", "foreach=False", "differentiable"}:
        return "for-loop"
    # Left to choose, torch takes foreach only where it has kernels for it.
    return "foreach" if device.partition(":")[0] in ("cuda", "xpu") else "for-loop"
