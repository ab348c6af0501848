"""`kit doctor`: plant known changes, and see whether the kit reads them on this machine."""
