"""What a job does next, worked out from its workflow and its state alone, with no I/O."""
