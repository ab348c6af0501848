"""Run a notebook for each cell of a params file, here or on Slurm."""
