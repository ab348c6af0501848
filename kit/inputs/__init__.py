"""Read a function, a file with `work` or `setup`, its arguments, and the words of a side into plain data.

Start at `workloads.py` and `sides.py`. Readers of other things are features.
"""
