"""Samples become a verdict, by pure functions. `verdict.py` is the way in."""
