"""Files that start Lockstep on a cluster."""
