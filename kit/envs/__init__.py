"""A side becomes an interpreter.

Start at `preparing.py`.
"""
