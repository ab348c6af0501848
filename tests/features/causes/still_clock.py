"""Planted packages whose profiles no stall can change."""

import planted

# Unlike `planted.CLOCK`, it leaves out real time. A call must pause for over 5 ms, or the sampler is believed.
SOURCE = """
import time

if not hasattr(time, "now"):
    time.now = 0.0

    def look():
        time.now += 1e-7
        return time.now

    time.perf_counter = look

def pause(seconds):
    time.now += seconds
"""


def release(house, version, source, files=None, **more):
    """Plant a release of toy that can import `pause` from `.clock`."""
    planted.wheel(house, version, source, files={"clock.py": SOURCE, **(files or {})}, **more)
