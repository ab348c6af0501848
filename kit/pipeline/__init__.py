"""Carry out a plan: environments, measuring, follow-ups, storing and rendering. `stages.py` is the way in."""
