"""The checks that prove the CUDA path, the most telling first. The truth is a plain loop's.

- `gpu-kernel`: a kernel runs, NVML knows its GPU, and `kit.measure` is within 2% of Triton's `do_bench`.
- `gpu-identical`: identical matrix products are `unchanged`, with no false warning.
- `gpu-slower`: 10% more work that is never waited for is `regressed` at 1.08 to 1.12. Wall and event time are within 5%
  of a plain loop's, and utilization is over 80%.
- `gpu-wait`: an added `.item()` gets a plain loop's ratio within 10%, and its function is the first suspect.
- `gpu-cause`: so is a function with an added kernel.
- `gpu-stream`: work on a side stream is timed within 5%, after an import that calls `is_available()`.
- `gpu-memory`: 256 MiB more shows in both `gpu_memory` and `gmem`.
- `gpu-room`: sides that each take 60% of the card run one after the other, and one that takes 120% is `regressed`.
- `gpu-rounding`: convolutions in two layouts give the `same` outputs, and an error of 5% is `different`.
- `gpu-compiled`, `gpu-ranks`: a compiled fused Adam step finishes, and so do two ranks.
- `gpu-killed`: killing the kit also gives the GPU's memory back.
"""

from kit.base.figures import amount, times
from kit.cli.doctor import cpu_checks
from kit.cli.doctor.harness import ONE_PAIR, Check, Harness, Outcome, added, first_suspect, is_near, verdict_of
from kit.timing import nvml

BUDGET = 90


def kernel(harness: Harness) -> Outcome:
    timings = harness.script("one_kernel.py")
    figures = f"A kernel reads {amount(timings['seconds'], 's')} on {timings['gpu'] or 'a GPU that NVML does not know'}"
    passed = bool(timings["gpu"]) or not nvml.installed()
    if timings["triton"]:
        figures += f", and {amount(timings['triton'], 's')} by Triton's do_bench"
        passed &= is_near(timings["seconds"], timings["triton"], 0.02)
    else:
        figures += ". Triton's do_bench could not be run beside it"
    return Outcome(passed, f"{figures}.")


def identical(harness: Harness) -> Outcome:
    comparison = harness.compare("products", {}, threads=1, budget=BUDGET)
    doubts = [*comparison.alerts, *comparison.warnings]
    figures = [f"Identical matrix products are {verdict_of(comparison)}.", cpu_checks.resolution(comparison), *doubts]
    # Where the driver lists no processes, the warning that says so is true.
    true_warnings = int(any(gpu.other_processes() is None for gpu in nvml.visible()))
    return Outcome(comparison.verdict == "unchanged" and len(doubts) <= true_warnings, " ".join(figures))


def slower(harness: Harness) -> Outcome:
    change = {"CYCLES": 33_000_000}
    [truth] = harness.truth("spinning", change)
    comparison = harness.compare("spinning", change, budget=BUDGET)
    wall, events, busy = (
        metric.candidate if (metric := comparison.metrics.get(name)) else None
        for name in ("time", "event_time", "gpu_utilization")
    )
    passed = comparison.verdict == "regressed" and 1.08 <= (comparison.ratio or 0) <= 1.12
    # Some drivers do not report utilization.
    passed &= is_near(wall, truth, 0.05) and is_near(events, truth, 0.05) and (busy is None or busy > 80)
    return Outcome(
        passed,
        f"10% more, never waited for, is {verdict_of(comparison)}. It reads {amount(wall, 's')} by the clock and "
        f"{amount(events, 's')} by events, and takes {amount(truth, 's')}. Utilization is {amount(busy, '%')}.",
    )


def wait(harness: Harness) -> Outcome:
    old, new = harness.truth("training", {}, {"READS_BACK": True})
    comparison = harness.compare("training", {"READS_BACK": True}, explain=True, budget=BUDGET)
    passed = (
        comparison.verdict == "regressed"
        and is_near(comparison.ratio, new / old, 0.1)
        and first_suspect(comparison) == "log_loss"
    )
    figures = f"An .item() added to log_loss is {verdict_of(comparison)}, and {times(new / old)} in a plain loop."
    return Outcome(passed, f"{figures} The suspect is {first_suspect(comparison)}.")


def cause(harness: Harness) -> Outcome:
    comparison = harness.compare("training", {"ADDED_CYCLES": 60_000_000}, explain=True, budget=BUDGET)
    suspect = first_suspect(comparison)
    return Outcome(suspect == "regularise", f"With a kernel added to regularise, the suspect is {suspect}.")


def stream(harness: Harness) -> Outcome:
    [truth] = harness.truth("streaming", {})
    comparison = harness.compare("streaming", {}, {"ASKS_ON_IMPORT": True}, budget=ONE_PAIR)
    wall, events = comparison.deciding.baseline, comparison.metrics["event_time"].baseline
    return Outcome(
        is_near(wall, truth, 0.05) and is_near(events, truth, 0.05),
        f"Work on a side stream reads {amount(wall, 's')} by the clock and {amount(events, 's')} by events, and takes "
        f"{amount(truth, 's')}. Its import calls is_available(), and its workers were {comparison.method}.",
    )


def memory(harness: Harness) -> Outcome:
    comparison = harness.compare("allocating", {"MEBIBYTES": 64 + 256}, metric="gmem", budget=ONE_PAIR)
    allocator, whole = added(comparison, "gpu_memory"), added(comparison, "gmem")
    passed = is_near(allocator, 256, 0.05) and (is_near(whole, 256, 0.1) or not nvml.installed())
    return Outcome(passed, f"256 MiB more reads {allocator:.0f} MiB as gpu_memory, and {whole:.0f} MiB as gmem.")


def room(harness: Harness) -> Outcome:
    both = harness.compare("allocating", {}, {"SHARE_OF_CARD": 0.6}, budget=ONE_PAIR)
    over = harness.compare("allocating", {"SHARE_OF_CARD": 1.2}, metric="gpu_memory", budget=BUDGET)
    figures = f"Two sides of 60% of the card ran {both.method}. A candidate of 120% is {over.verdict}."
    return Outcome(both.method in ("apart", "solo") and over.verdict == "regressed", figures)


def rounding(harness: Harness) -> Outcome:
    layouts = harness.compare("convolving", {"CHANNELS_LAST": True}, budget=ONE_PAIR).outputs
    error = harness.compare("convolving", {"SCALE": 1.05}, budget=ONE_PAIR).outputs
    figures = f"The outputs of convolutions in two layouts are {layouts}. With an error of 5% they are {error}."
    return Outcome((layouts, error) == ("same", "different"), figures)


def compiled(harness: Harness) -> Outcome:
    comparison = harness.compare("compiling", {}, budget=ONE_PAIR)
    return Outcome(
        bool(comparison.pairs), f"A compiled fused Adam step takes {amount(comparison.deciding.baseline, 's')}."
    )


def ranks(harness: Harness) -> Outcome:
    comparison = harness.compare("reducing", {}, ranks=2, budget=ONE_PAIR)
    return Outcome(
        bool(comparison.pairs), f"An all-reduce of two ranks takes {amount(comparison.deciding.baseline, 's')}."
    )


_EVERY = (kernel, identical, slower, wait, cause, stream, memory, room, rounding, compiled, ranks, cpu_checks.killed)
CHECKS: dict[str, Check] = {f"gpu-{check.__name__}": check for check in _EVERY}
