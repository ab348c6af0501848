"""Read a ticket as it was posted. Text goes in and plain data comes out: nothing is installed or run."""
