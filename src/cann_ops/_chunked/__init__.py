"""warp and resize of an input that is read a box at a time. This schedules reads, and no more."""
