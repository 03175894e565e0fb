"""warp and resize of an input that is read in regions. This package only schedules the reads."""
