"""Say whether a later release or a proposed fix removes a slowdown."""
