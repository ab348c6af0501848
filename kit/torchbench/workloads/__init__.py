"""Workloads that are sent as source to a measured environment, where they import each other by bare name."""
