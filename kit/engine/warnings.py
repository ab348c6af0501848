"""Warnings: the reasons to doubt a verdict, each with what to do."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from kit.base.figures import count
from kit.base.student import fixed_interval
from kit.engine import machine
from kit.engine.pairs.runner import PairRunner
from kit.envs import host
from kit.envs.prepared import Sides
from kit.model.comparison import SIDES, Comparison, Which
from kit.model.frontend import format_option
from kit.model.plan import Step
from kit.model.remark import Remark
from kit.model.result import Environment
from kit.model.samples import Sample
from kit.timing import nvml

DRIFT = 1.2


@dataclass(frozen=True)
class Conditions:
    """The machine, read before any worker starts."""

    cores: int
    quota: float | None
    # None where the driver does not say.
    gpu_processes: dict[nvml.Gpu, int | None]
    throttle_count: int

    @classmethod
    def now(cls) -> "Conditions":
        on_gpu = {device: device.other_processes() for device in nvml.installed()}
        return cls(len(machine.cores()), machine.cpu_quota(), on_gpu, machine.throttle_count())


def about(comparison: Comparison, runner: PairRunner, before: Conditions) -> Iterator[Remark]:
    step, prepared = runner.pool.step, runner.pool.prepared
    yield from _sides(step, prepared)
    if (
        step.workload.form == "regions"
        and comparison.pairs
        and not (comparison.region or comparison.regions or step.workload.command)
    ):
        yield Remark(
            finding="The script's own timing was not seen, as it may be in another process or by another clock. It was "
            "timed whole, which dilutes the ratio.",
            advice=f"Name the lines that matter with {format_option('lines')}.",
        )
    yield from _devices(step, runner.devices)
    yield from _unused_packages(comparison, prepared)
    yield from _imports(comparison)
    yield from _gpus(runner, before)
    yield from about_run(comparison, step, before)


def _sides(step: Step, prepared: Sides) -> Iterator[Remark]:
    old, new = prepared["baseline"], prepared["candidate"]
    fields = {"packages", "sources", "python", "project"}
    contents = [(side.record.model_dump(include=fields), side.variables, side.side.params) for side in (old, new)]
    if contents[0] == contents[1] and old.side.spec != new.side.spec:
        yield Remark(
            finding=f"{old.side.label} and {new.side.label} resolve to the same packages.",
            advice="Check that you meant both.",
        )
    for side in (old, new):
        for name in side.record.overridden:
            yield Remark(
                finding=f"On {side.side.label}, {name} {side.record.packages.get(name, '')} overrides what another "
                "package requires, so its authors do not support that combination."
            )
        for pin in side.record.yanked:
            yield Remark(finding=f"{pin} was yanked by its authors.", advice="Prefer the release after it.")
    builds = [_torch_build(side.record) for side in (old, new) if "torch" in side.record.packages]
    if len(set(builds)) > 1:
        yield Remark(
            finding=f"The sides have different builds of torch ({' and '.join(builds)}), which can matter as much as "
            "the release.",
            advice="To compare only the releases, give both sides the same kind of build.",
        )


def _torch_build(side: Environment) -> str:
    if label := side.packages["torch"].partition("+")[2]:
        return label
    if ("torch" in side.borrowed or side.kind == "host") and host.is_from_conda("torch"):
        return "conda's"
    # A build with no label tells its CUDA by the runtime that it brings.
    runtimes = [version for name, version in side.packages.items() if name.startswith("nvidia-cuda-runtime")]
    return f"CUDA {max(runtimes).partition('.')[0]}" if runtimes else "plain"


def about_run(comparison: Comparison, step: Step, before: Conditions) -> Iterator[Remark]:
    if not comparison.pairs:
        return
    yield from _machine(comparison, before)
    if comparison.threads_capped:
        yield Remark(
            finding=f"The machine was busy, so libraries were limited to {count(comparison.threads or 1, 'thread')}. "
            "With more, the ratio may differ.",
            advice=f"To choose the number yourself, give {format_option('threads')}.",
        )
    if comparison.deciding.at_least:
        yield Remark(
            finding=f"{comparison.candidate} was stopped once it had taken many times as long as the baseline, so its "
            "time and the ratio are lower bounds, and only each process's first call was timed."
        )
    if not comparison.region:
        yield from _repeats(comparison)
    yield from _sharing(comparison)
    time = comparison.metrics.get("time")
    if time and time.basis == "mean":
        yield Remark(
            finding="Some calls changed far more than the typical one, so the ratio is of total time, "
            "not of the median."
        )
    if comparison.metric in ("gpu_memory", "gmem") and comparison.metric not in comparison.metrics:
        option = format_option("metric")
        yield Remark(
            finding=f"{comparison.metric} could not be measured, as the workload used no GPU.",
            advice=f"Change {option}.",
        )
    if step.settings.device not in ("auto", comparison.device):
        yield Remark(
            finding=f"The workload never used {step.settings.device}.",
            advice="Give its setup() a `device` argument, and use it.",
        )


def _repeats(comparison: Comparison) -> Iterator[Remark]:
    """These are about calls that the kit repeats. A script's regions are repeated only by the script."""
    for which in SIDES:
        yield from _workload(comparison.label(which), [getattr(p, which) for p in comparison.pairs], comparison.alpha)
        if comparison.metric != "growth":
            yield from _leaks(comparison.label(which), [getattr(p, which) for p in comparison.pairs])


def _devices(step: Step, devices: dict[Which, str]) -> Iterator[Remark]:
    if len(set(devices.values())) > 1 and step.baseline.params == step.candidate.params:
        yield Remark(
            finding=f"The baseline ran on {devices['baseline']} and the candidate on {devices['candidate']}, so this "
            "compares devices.",
            advice=f"Give {format_option('device', 'cpu')}, or builds that both support the GPU.",
        )


def _imports(comparison: Comparison) -> Iterator[Remark]:
    if comparison.metric == "script_time" and comparison.verdict == "regressed":
        yield Remark(
            finding="The slowdown lies outside the script's regions, in its imports or its set-up.",
            advice=f"To profile those too, use {format_option('lines', 'all')}.",
        )


def _sharing(comparison: Comparison) -> Iterator[Remark]:
    for pair in comparison.pairs:
        gap = abs((pair.baseline.shared_memory or 0) - (pair.candidate.shared_memory or 0))
        if pair.baseline.cmem and gap > comparison.margin * pair.baseline.cmem:
            yield Remark(
                finding=f"Another process shared {gap:.0f} MiB more of one side's libraries than of the other's, "
                "and cmem leaves out what is shared.",
                advice=f"Stop whatever has torch loaded, or use {format_option('metric', 'host_memory')}.",
            )
            return


def _unused_packages(comparison: Comparison, prepared: Sides) -> Iterator[Remark]:
    old, new = prepared["baseline"].record, prepared["candidate"].record
    changed = {name for name in new.named if old.packages.get(name) != new.packages[name]}
    used = {prepared["candidate"].modules[module][0] for module in comparison.imported.get("candidate", {})}
    if comparison.pairs and changed and not changed & used:
        yield Remark(
            finding=f"The workload's process never imported {', '.join(sorted(changed))}.",
            advice="Check that it is the right one.",
        )


def _machine(comparison: Comparison, before: Conditions) -> Iterator[Remark]:
    threads = max(sample.threads or 0 for pair in comparison.pairs for sample in (pair.baseline, pair.candidate))
    if before.quota and before.quota < threads:
        yield Remark(
            finding=f"The CPU quota is {before.quota:g} cores and the workload runs {threads} threads, "
            "so it is throttled.",
            advice=f"Use {format_option('threads', max(1, int(before.quota)))}.",
        )
    if machine.throttle_count() > before.throttle_count:
        yield Remark(finding="The CPU was throttled for heat.", advice="Let it cool, and run again.")


def _gpus(runner: PairRunner, before: Conditions) -> Iterator[Remark]:
    others = [before.gpu_processes.get(device, 0) for device in runner.gpus]
    if any(others):
        yield Remark(
            finding="Another process was using the GPU.",
            advice="Stop it, or pick a free GPU with CUDA_VISIBLE_DEVICES.",
        )
    elif None in others:
        yield Remark(
            finding="This driver does not list the GPU's processes, so another would go unnoticed.",
            advice="Check that there is none.",
        )
    if runner.gpu_throttled:
        yield Remark(
            finding="The GPU was throttled for power or heat.",
            advice="Lock its clocks with nvidia-smi, or let it cool.",
        )


def _workload(label: str, samples: list[Sample], alpha: float) -> Iterator[Remark]:
    trends = [_trend(sample) for sample in samples if len(sample.turns) >= 6]
    if len(trends) >= 3:
        trend = statistics.median(trends)
        # The machine's speed drifts too, and in one of a sweep's many cases it will do so the same way each time.
        interval = fixed_interval(trends, alpha)
        if abs(trend) > math.log(DRIFT) and interval.radius < abs(interval.centre):
            advice = "If a call changes state, use" if trend > 0 else "Warm it up in the set-up, or use"
            yield Remark(
                finding=f"On {label}, calls get {'slower' if trend > 0 else 'faster'} as they repeat: the last take "
                f"{math.exp(trend):.2g} times as long as the first.",
                advice=f"{advice} {format_option('once', True)}.",
            )


def _leaks(label: str, samples: list[Sample]) -> Iterator[Remark]:
    """A fast leak shows in the pairs already, and is worth knowing of even if both sides have it."""
    for place, field in (("Host", "host_growth"), ("GPU", "gpu_growth")):
        rates = [rate for sample in samples if (rate := getattr(sample, field))]
        if len(rates) > len(samples) / 2:
            yield Remark(
                finding=f"{place} memory on {label} grows by {statistics.median(rates):.3g} MiB a call, a likely leak.",
                advice="Look for what each call keeps a reference to.",
            )


def _trend(sample: Sample) -> float:
    times = [max(statistics.median(turn), 1e-9) for turn in sample.turns]
    third = len(times) // 3
    return math.log(statistics.median(times[-third:]) / statistics.median(times[:third]))
