"""Bisect releases, commits and packages, for `kit bisect`."""
