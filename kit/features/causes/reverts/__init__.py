"""Revert suspects in a copy of the bad side, and measure the copy. `proving.py` is the way in."""
