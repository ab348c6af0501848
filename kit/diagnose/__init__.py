"""Why a side is slower, since when, and whether its results changed."""
