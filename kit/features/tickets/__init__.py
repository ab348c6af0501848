"""Read a ticket as it was posted into a workload and two sides, for `kit repro`.

Start at `ticket.py` and `reading.py`.
"""
