"""Measure one step in its environments, and judge the samples. `experiment.py` is the way in."""
