"""A commit as a side is the whole project: its script, its config files, its package and its declared dependencies.

Start at `reader.py`.
"""
