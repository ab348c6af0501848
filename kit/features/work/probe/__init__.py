"""Record a torch workload's work inside its worker. This needs only Python 3.9 and the side's own torch.

Start at `recording.py`.
"""
