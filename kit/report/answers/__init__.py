"""Decide once, as data, what a result says. `deciding.py` is the way in."""
