"""Read asv suites, pytest-benchmark tests and folders of workloads, with one case for each benchmark.

Start at `reader.py`.
"""
