"""What the machine offers: its CPU level and its threads."""
