"""The run directory: its record, checkpoints, history and lock."""
