"""What `kit.measure` costs and reads, and how long `kit doctor` takes."""

import statistics
import subprocess
import time
from collections.abc import Iterator

import kit
from benchmarks.rows import KIT, Options, Row

BLOCK_SECONDS = 0.1


def _lost_seconds() -> float:
    """Spin in Python for one block's length, and total the moments in which something else ran."""
    lost, now = 0.0, time.perf_counter()
    end = now + BLOCK_SECONDS
    while now < end:
        before, now = now, time.perf_counter()
        lost += now - before if now - before > 5e-6 else 0
    return lost


def _overhead() -> float:
    """The machine's speed drifts by far more than 2%, so this counts lost time instead of work done."""
    began = time.perf_counter()
    with kit.measure():
        lost = _lost_seconds()
    return time.perf_counter() - began - BLOCK_SECONDS + lost - _lost_seconds()


def measure(options: Options) -> Iterator[Row]:
    with kit.measure() as found:
        len(b"x" * (200 << 20))
    added = found.host_memory_added
    yield Row("`with kit.measure()` on 200 MiB, freed again", "within 5%", f"{added:.1f} MiB", abs(added - 200) <= 10)
    share = statistics.median(_overhead() for _ in range(50)) / BLOCK_SECONDS
    yield Row("`with kit.measure()` on a 100 ms block", "adds under 2%", f"{share:.1%}", share < 0.02)


def doctor(options: Options) -> Iterator[Row]:
    began = time.perf_counter()
    done = subprocess.run([KIT, "doctor", "--out", options.folder()], capture_output=True, text=True)
    seconds = time.perf_counter() - began
    limit = 720 if "gpu-kernel" in done.stdout else 120
    outcome = f"{'fails' if done.returncode else 'passes'} in {seconds:.0f} s"
    yield Row("`kit doctor`", f"passes in under {limit} s", outcome, not done.returncode and seconds < limit)
