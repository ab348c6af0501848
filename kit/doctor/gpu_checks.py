"""The checks that prove the CUDA path, the most telling first. The truth is a plain loop's."""

from kit.base.figures import amount, times
from kit.bench import gpu
from kit.doctor import cpu_checks
from kit.doctor.lab import ONE_PAIR, Check, Lab, Outcome, added, first_suspect, is_near, verdict_of

BUDGET = 90


def kernel(lab: Lab) -> Outcome:
    found = lab.script("one_kernel.py")
    figures = f"A kernel reads {amount(found['seconds'], 's')} on {found['gpu'] or 'a GPU that NVML does not know'}"
    passed = bool(found["gpu"]) or not gpu.installed()
    if found["triton"]:
        figures += f", and {amount(found['triton'], 's')} by Triton's do_bench"
        passed &= is_near(found["seconds"], found["triton"], 0.02)
    else:
        figures += ". Triton's do_bench could not be run beside it"
    return Outcome(passed, f"{figures}.")


def identical(lab: Lab) -> Outcome:
    found = lab.compare("products", {}, threads=1, budget=BUDGET)
    doubts = [*found.alerts, *found.warnings]
    figures = [f"Identical matrix products are {verdict_of(found)}.", cpu_checks.resolution(found), *doubts]
    # Where the driver lists no processes, the warning that says so is true.
    true_warnings = int(any(each.other_processes() is None for each in gpu.visible()))
    return Outcome(found.verdict == "unchanged" and len(doubts) <= true_warnings, " ".join(figures))


def slower(lab: Lab) -> Outcome:
    change = {"CYCLES": 33_000_000}
    [truth] = lab.truth("spinning", change)
    found = lab.compare("spinning", change, budget=BUDGET)
    wall, events, busy = (
        metric.candidate if (metric := found.metrics.get(name)) else None
        for name in ("time", "event_time", "gpu_utilization")
    )
    passed = found.verdict == "regressed" and 1.08 <= (found.ratio or 0) <= 1.12
    # Some drivers do not report utilization.
    passed &= is_near(wall, truth, 0.05) and is_near(events, truth, 0.05) and (busy is None or busy > 80)
    return Outcome(
        passed,
        f"10% more, never waited for, is {verdict_of(found)}. It reads {amount(wall, 's')} by the clock and "
        f"{amount(events, 's')} by events, and takes {amount(truth, 's')}. Utilization is {amount(busy, '%')}.",
    )


def wait(lab: Lab) -> Outcome:
    old, new = lab.truth("training", {}, {"READS_BACK": True})
    found = lab.compare("training", {"READS_BACK": True}, explain=True, budget=BUDGET)
    passed = (
        found.verdict == "regressed" and is_near(found.ratio, new / old, 0.1) and first_suspect(found) == "log_loss"
    )
    figures = f"An .item() added to log_loss is {verdict_of(found)}, and {times(new / old)} in a plain loop."
    return Outcome(passed, f"{figures} The suspect is {first_suspect(found)}.")


def cause(lab: Lab) -> Outcome:
    found = lab.compare("training", {"ADDED_CYCLES": 60_000_000}, explain=True, budget=BUDGET)
    suspect = first_suspect(found)
    return Outcome(suspect == "regularise", f"With a kernel added to regularise, the suspect is {suspect}.")


def stream(lab: Lab) -> Outcome:
    [truth] = lab.truth("streaming", {})
    found = lab.compare("streaming", {}, {"ASKS_ON_IMPORT": True}, budget=ONE_PAIR)
    wall, events = found.deciding.baseline, found.metrics["event_time"].baseline
    return Outcome(
        is_near(wall, truth, 0.05) and is_near(events, truth, 0.05),
        f"Work on a side stream reads {amount(wall, 's')} by the clock and {amount(events, 's')} by events, and takes "
        f"{amount(truth, 's')}. Its import calls is_available(), and its workers were {found.method}.",
    )


def memory(lab: Lab) -> Outcome:
    found = lab.compare("allocating", {"MEBIBYTES": 64 + 256}, metric="gmem", budget=ONE_PAIR)
    allocator, whole = added(found, "gpu_memory"), added(found, "gmem")
    passed = is_near(allocator, 256, 0.05) and (is_near(whole, 256, 0.1) or not gpu.installed())
    return Outcome(passed, f"256 MiB more reads {allocator:.0f} MiB as gpu_memory, and {whole:.0f} MiB as gmem.")


def room(lab: Lab) -> Outcome:
    both = lab.compare("allocating", {}, {"SHARE_OF_CARD": 0.6}, budget=ONE_PAIR)
    over = lab.compare("allocating", {"SHARE_OF_CARD": 1.2}, metric="gpu_memory", budget=BUDGET)
    figures = f"Two sides of 60% of the card ran {both.method}. A candidate of 120% is {over.verdict}."
    return Outcome(both.method in ("apart", "solo") and over.verdict == "regressed", figures)


def rounding(lab: Lab) -> Outcome:
    layouts = lab.compare("convolving", {"CHANNELS_LAST": True}, budget=ONE_PAIR).outputs
    error = lab.compare("convolving", {"SCALE": 1.05}, budget=ONE_PAIR).outputs
    figures = f"The outputs of convolutions in two layouts are {layouts}. With an error of 5% they are {error}."
    return Outcome((layouts, error) == ("same", "different"), figures)


def compiled(lab: Lab) -> Outcome:
    found = lab.compare("compiling", {}, budget=ONE_PAIR)
    return Outcome(bool(found.pairs), f"A compiled fused Adam step takes {amount(found.deciding.baseline, 's')}.")


def ranks(lab: Lab) -> Outcome:
    found = lab.compare("reducing", {}, ranks=2, budget=ONE_PAIR)
    return Outcome(bool(found.pairs), f"An all-reduce of two ranks takes {amount(found.deciding.baseline, 's')}.")


_EVERY = (kernel, identical, slower, wait, cause, stream, memory, room, rounding, compiled, ranks, cpu_checks.killed)
CHECKS: dict[str, Check] = {f"gpu-{check.__name__}": check for check in _EVERY}
