"""Read a side from an environment file: a lock file, a freeze, a requirements file or conda's listing.

Start at `reader.py`.
"""
