"""Why a side is slower, and whether its outputs changed."""
