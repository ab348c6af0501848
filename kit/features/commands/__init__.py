"""A command line in place of a workload's file. Start at `reader.py`."""
