"""A machine's simulated GPUs, which all its processes share through the folder SIMULATED_GPU.

`machine.json` there describes the cards and the driver. Each process keeps a file for each card that it has a context
on, with the bytes that it holds. Each card has a log of the times at which it was busy.
"""

import json
import os
import time
from pathlib import Path

GIB = 1 << 30
CONTEXT_BYTES = 300 << 20


def folder():
    return Path(os.environ["SIMULATED_GPU"])


def machine():
    return json.loads((folder() / "machine.json").read_text())


def uuid(card):
    return f"{card + 1}" * 8 + "-aaaa-bbbb-cccc-dddddddddddd"


def name(card):
    return machine().get("names", ["Simulated GPU"] * machine()["cards"])[card]


def bus(card):
    return machine().get("buses", range(machine()["cards"]))[card]


def in_cuda_order():
    """A card is a number in NVML's order. CUDA takes the fastest first, and here a later name is faster."""
    along_bus = sorted(range(machine()["cards"]), key=bus)
    return (
        along_bus if os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" else sorted(along_bus, key=name, reverse=True)
    )


def _is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def hold(card, size):
    draft = folder() / f"draft-{os.getpid()}"
    draft.write_text(str(size))
    draft.replace(folder() / f"held-{card}-{os.getpid()}")


def holders(card):
    """The driver takes memory back when its process ends, however it ends."""
    files = {int(path.name.rpartition("-")[2]): path for path in folder().glob(f"held-{card}-*")}
    return {pid: int(path.read_text()) for pid, path in files.items() if _is_alive(pid)}


def used(card):
    return sum(holders(card).values())


def log_busy(card, start, end):
    with (folder() / f"busy-{card}").open("a") as log:
        log.write(f"{start:020.6f} {end:020.6f}\n")


def busy_share(card, window=1.0):
    now, path = time.monotonic(), folder() / f"busy-{card}"
    lines = path.read_text().splitlines()[-2000:] if path.exists() else []
    spans = (map(float, line.split()) for line in lines if len(line) == 41)
    return min(1, sum(max(0, min(end, now) - max(start, now - window)) for start, end in spans) / window)
