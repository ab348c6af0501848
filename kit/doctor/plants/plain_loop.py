"""Print the true time of a step in each of some plants, by a clock and a loop that are not the kit's."""

import json
import runpy
import statistics
import sys
import time

# The median of several loops, so that one stall of the machine is not taken for the truth.
LOOPS, CALLS = 3, 30


def seconds(path: str, step: str, device: str) -> float:
    plant = runpy.run_path(path)
    work = plant[step](device)
    for _ in range(5):
        work()
    plant["wait"]()
    times = []
    for _ in range(LOOPS):
        began = time.monotonic()
        for _ in range(CALLS):
            work()
        plant["wait"]()
        times.append((time.monotonic() - began) / CALLS)
    return statistics.median(times)


if __name__ == "__main__":
    step, device, *paths = sys.argv[1:]
    print(json.dumps([seconds(path, step, device) for path in paths]))
