"""warp and resize."""
