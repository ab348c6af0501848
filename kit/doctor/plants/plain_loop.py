"""Print the true time of a step in each of some plants, by a clock and a loop that are not the kit's."""

import json
import runpy
import sys
import time

CALLS = 60


def seconds(path: str, step: str, device: str) -> float:
    plant = runpy.run_path(path)
    work = plant[step](device)
    for _ in range(5):
        work()
    plant["wait"]()
    began = time.monotonic()
    for _ in range(CALLS):
        work()
    plant["wait"]()
    return (time.monotonic() - began) / CALLS


if __name__ == "__main__":
    step, device, *paths = sys.argv[1:]
    print(json.dumps([seconds(path, step, device) for path in paths]))
