"""What the commands share: inputs, timing, worker processes and output."""
