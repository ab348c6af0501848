"""Turn the name of a test, in any of TorchBench's key styles, into a claim."""

import re
from dataclasses import replace

from kit.features.signals.claims import Claim
from kit.features.signals.grid import COMPILED, OPTIMIZERS

MAX_KEY = 500

_METRICS = {
    "latency": "latency",
    "latencies": "latency",
    "cmem": "cmem",
    "cpu_peak_mem": "cmem",
    "gmem": "gmem",
    "gpu_peak_mem": "gmem",
}
_OPTIMIZERS = {name.lower(): name for name in (*OPTIMIZERS, "SparseAdam", "LBFGS")}
_DEVICE = r"(?P<device>(?:cpu|cuda|mps|xpu|xla|hpu)(?::\d+)?)"
_NIGHTLY = re.compile(
    rf"test_(?P<mode>train|eval) ?\[(?P<model>[\w.-]+?)-{_DEVICE}"
    r"(?:-(?P<backend>[\w-]+))?\](?:_(?P<metric>\w+))?",
    re.IGNORECASE,
)
_CPU = re.compile(r"(?P<model>[\w.-]+)-(?P<mode>train|eval)_(?P<metric>\w+)")
_OPTIMIZER = re.compile(
    rf"(?P<compile>compile_time ?, ?)?(?P<model>[\w.-]+) ?, ?(?P<optimizer>\w+) ?, ?{_DEVICE} ?, ?"
    r"(?P<pt2>\(pt2\) ?)?(?P<flags>\w+(?:=[\w.-]+)?(?: ?, ?\w+(?:=[\w.-]+)?)*)",
    re.IGNORECASE,
)
_FIELD = re.compile(r"(\w+)=(\[[^\]]*\]|[^,]*)")


def read_claim(test: str, delta: float | None = None, note: str = "") -> Claim:
    """Return the claim about `test`. A name in no known style gives the kind "unknown"."""
    key = " ".join(test.split()) if len(test) <= MAX_KEY else ""
    claim = _optimizer(key) or _model(key) or _test_bench(key)
    if claim is None:
        score = key.endswith("_score")
        doubt = "This sums up many tests, and higher is better." if score else "The name is in no known style."
        claim = Claim(key, note=doubt)
    return noted(replace(claim, test=test, delta=delta), note)


def noted(claim: Claim, note: str) -> Claim:
    """Return the claim with one more sentence in its note."""
    return replace(claim, note=f"{claim.note} {note}".strip())


def _optimizer(key: str) -> Claim | None:
    if not (match := _OPTIMIZER.fullmatch(key)):
        return None
    optimizer = _OPTIMIZERS.get(match["optimizer"].lower(), match["optimizer"])
    flags = ", ".join(word.strip().lower() for word in match["flags"].split(","))
    flags = flags.replace("=true", "=True").replace("=false", "=False")
    in_grid = flags in OPTIMIZERS.get(optimizer, ())
    return Claim(
        key,
        kind="optimizer",
        model=match["model"],
        device=match["device"].lower(),
        metric="compile_time" if match["compile"] else "latency",
        optimizer=optimizer,
        flags=COMPILED + flags if match["pt2"] else flags,
        note="" if in_grid else f"{optimizer} with {flags} is not in the grid of dense optimizers.",
    )


def _model(key: str) -> Claim | None:
    if match := _NIGHTLY.fullmatch(key):
        # V1 and V2 measured latency alone, and did not name it.
        claim = _model_claim(match["model"], match["mode"], match["device"], match["metric"] or "latency")
        backend = (match["backend"] or "eager").lower()
        if backend in ("eager", "jit"):
            return replace(claim, backend=backend)
        return noted(replace(claim, backend=None), f"It ran in the mode {backend}.")
    if match := _CPU.fullmatch(key):
        return _model_claim(match["model"], match["mode"], "cpu", match["metric"])
    return None


def _test_bench(key: str) -> Claim | None:
    fields = {name: value.strip() for name, value in _FIELD.findall(key)}
    if not (key.startswith("model=") and fields.get("test") in ("train", "eval")):
        return None
    if not all(re.fullmatch(r"[\w.:-]+", fields.get(name, "")) for name in ("model", "device", "metric")):
        return None
    claim = _model_claim(fields["model"], fields["test"], fields["device"], fields["metric"])
    if (size := fields.get("bs", "None")) != "None":
        if not re.fullmatch(r"[1-9][0-9]{0,8}", size):
            return None
        claim = noted(replace(claim, batch_size=int(size)), f"It ran at batch size {size}.")
    if fields.get("extra_args", "[]") != "[]":
        # These can select a compiler or a precision, so the run cannot be called eager.
        claim = noted(replace(claim, backend=None), f"It ran with the arguments {fields['extra_args']}.")
    return claim


def _model_claim(model: str, mode: str, device: str, metric: str) -> Claim:
    known = _METRICS.get(metric.lower())
    return Claim(
        "",
        kind="model",
        model=model,
        device=device.lower(),
        metric=known,
        mode=mode.lower(),
        backend="eager",
        note="" if known else f"The metric {metric} is not understood.",
    )
