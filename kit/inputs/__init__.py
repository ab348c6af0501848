"""What people bring, read into plain data."""
