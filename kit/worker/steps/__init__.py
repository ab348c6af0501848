"""Time the steps of a program that was not written to be timed. `recorder.py` keeps them, and `hooks.py` finds them."""
