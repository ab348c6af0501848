"""A side becomes an interpreter."""
