"""Read a suite of benchmarks as one workload."""
