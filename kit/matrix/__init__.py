"""Params files, and the cells that papermill runs for them."""
