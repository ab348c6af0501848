"""Bisect releases, commits and packages, for `kit bisect`.

Start at `follow_up.py`.
"""
