"""What ten times the cells, or ten times the cases, costs the kit itself."""

import contextlib
import time
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import kit
from benchmarks.rows import Options, Row
from kit.base.files import write_text
from kit.model.result import Result
from kit.notebook.matrix.cell_files import OUTCOME, Cell, Outcome
from kit.notebook.matrix.matrix import cell_name, run_matrix
from kit.notebook.matrix.params_file import read_params
from kit.pipeline import store

ALLOWED = 11


def _cost(action: Callable[[], object]) -> tuple[float, float]:
    # The best of three, so that neither first imports nor a noisy moment count.
    seconds = min(timeit.Timer(action, "import gc; gc.enable()", time.process_time).repeat(3, 1))
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return seconds, peak


def _row(work: str, small: tuple[float, float], large: tuple[float, float]) -> Row:
    time_factor, memory_factor = large[0] / small[0], large[1] / small[1]
    outcome = f"{small[0]:.2f} to {large[0]:.2f} s ({time_factor:.1f}×); "
    outcome += f"{small[1]:.0f} to {large[1]:.0f} MiB ({memory_factor:.1f}×)"
    return Row(work, "about 10× the time and memory, or less", outcome, max(time_factor, memory_factor) <= ALLOWED)


def _report(measured: Result, count: int, folder: Path) -> Callable[[], object]:
    result = measured.model_copy(deep=True)
    cases = tuple({"model": f"model {n // 10}", "variant": n % 10} for n in range(count))
    result.plan.steps[0] = result.plan.steps[0].model_copy(update={"cases": cases})
    result.comparisons = [measured.main[0].model_copy(update={"case": case}) for case in cases]
    return lambda: store.publish(result, folder)


def _matrix(measured: Result, count: int, folder: Path) -> Callable[[], object]:
    """Each cell is a papermill run of its own, so only reading, gathering and reporting could grow faster."""
    path = folder / "params.yaml"
    path.write_text(f"notebook: template\nmatrix:\n  version: {[f'1.{n}.0' for n in range(count)]}\n")
    params = read_params(str(path))
    for number, parameters in enumerate(params.cells, 1):
        cell = Cell.at(folder / "out", number, cell_name(params, parameters), parameters)
        write_text(cell.folder / store.RESULT, measured.model_dump_json())
        write_text(cell.folder / OUTCOME, Outcome().model_dump_json())
    return lambda: run_matrix(read_params(str(path)), str(path), folder / "out", "local")


def growth(options: Options) -> Iterator[Row]:
    workload = options.folder() / "workload.py"
    workload.write_text("def work():\n    return sum(range(300_000))\n")
    with contextlib.chdir(options.folder()):
        measured = kit.compare(workload, "host", "host", budget=3)
    yield _row(
        "A report of 200 and of 2,000 cases", *(_cost(_report(measured, n, options.folder())) for n in (200, 2000))
    )
    yield _row("Gathering 50 and 500 cells", *(_cost(_matrix(measured, n, options.folder())) for n in (50, 500)))
