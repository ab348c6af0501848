"""Have a worker search its heap, and keep the holders that explain the growth which was measured."""

from kit.base import progress
from kit.base.figures import MIB
from kit.engine.pairs.runner import PairRunner
from kit.envs.prepared import SideError
from kit.envs.source_paths import split_source_path
from kit.model.comparison import Which
from kit.model.findings import Holder, Leak
from kit.worker.holders.search import STRETCHES
from kit.worker.messages import BETWEEN_STEPS, Costs, Holding, Profile, SetUp, StepLimit

# The calls between the two walks take about this long, and the search for the line at most this long.
STRETCH_SECONDS, TRACING_SECONDS = 0.2, 3.0
MIN_SHARE = 0.1


def find(runner: PairRunner) -> Leak:
    progress.status("Looking for what keeps the memory alive")
    growth = runner.samples.metrics["growth"]
    added = MIB * ((growth.candidate or 0) - (growth.baseline or 0))
    try:
        holdings = _search(runner, "candidate")
        # What grows on both sides is not the regression.
        is_shared = MIB * (growth.baseline or 0) > MIN_SHARE * added
        before = {holding.name: holding.bytes_per_call for holding in _search(runner, "baseline")} if is_shared else {}
    except SideError as error:
        return Leak(problem=str(error))
    shares = ((holding, (holding.bytes_per_call - before.get(holding.name, 0)) / added) for holding in holdings)
    large = [_holder(holding, share, runner) for holding, share in shares if share >= MIN_SHARE]
    return Leak(holders=[holder for holder in large if holder.name] or large)


def _search(runner: PairRunner, which: Which) -> list[Holding]:
    pool, samples = runner.pool, runner.samples
    most = min(loop.calls for loop in samples.loops) // (STRETCHES + 1)
    calls = max(1, min(most, max(3, int(STRETCH_SECONDS / max(samples.call_seconds)))))
    order = Profile("holders", calls, TRACING_SECONDS)
    if runner.once:
        source = runner.step_limits.source
        order = order._replace(span=(source, BETWEEN_STEPS), step_limit=StepLimit(source, STRETCHES * calls + 1))
    with pool.worker_groups([which], SetUp(samples.case), pool.resolve_method(runner.untimed_method)) as worker_groups:
        _, workers, _ = next(worker_groups)
        ranks = [[Holding(*fields) for fields in costs.holdings] for costs in workers.ask(order, Costs, "profile")]
    # The growth is the sum over the ranks.
    fullest = max(ranks, key=lambda rank: sum(holding.bytes_per_call for holding in rank))
    totals = {one.name: sum(h.bytes_per_call for rank in ranks for h in rank if h.name == one.name) for one in fullest}
    return [holding._replace(bytes_per_call=totals[holding.name]) for holding in fullest]


def _holder(holding: Holding, share: float, runner: PairRunner) -> Holder:
    return Holder(
        **{name: getattr(holding, name) for name in ("kind", "name", "kept", "capacity")},
        share=round(min(1, share), 2),
        graph_nodes=round(holding.graph_nodes, 1),
        grows_at=_place(holding.grows_at, runner),
        allocated_at=_place(holding.allocated_at, runner),
    )


def _place(place: tuple[str, int] | None, runner: PairRunner) -> tuple[str, int] | None:
    if place is None:
        return None
    (file, line), project = place, runner.pool.prepared["candidate"].project
    root = project.root if project else None
    folder, name = split_source_path(file, root)
    is_workload = folder != root and file == runner.pool.launchers["candidate"].program.path
    return runner.pool.step.workload.name if is_workload else name, line
