"""Start, stop and watch the processes of two sides. `pool.py` is the way in."""
