"""Read flat scripts, notebooks and pasted code as workloads.

Start at `reader.py`.
"""
