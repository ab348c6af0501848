"""Count a torch workload's work instead of timing it, with or without a GPU, and say what work changed.

Start at `counting.py`. `probe/` runs inside each side's worker.
"""
