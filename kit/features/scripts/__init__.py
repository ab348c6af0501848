"""Read flat scripts, notebooks and pasted code as workloads."""
