"""What notebooks need beyond the API: their parameters, the panel, and files from the hub."""
