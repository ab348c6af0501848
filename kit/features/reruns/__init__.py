"""Repeat a run from its report alone, on the same packages, and show the two results together.

Start at `reading.py`.
"""
