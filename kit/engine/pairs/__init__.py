"""Measure one pair: a new worker of each side, interleaved. `runner.py` is the way in."""
