"""Environment files: freezes, requirements, lock files and conda's listings."""
