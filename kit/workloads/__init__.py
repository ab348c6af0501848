"""A function or a file becomes a workload: source that any environment can run."""
