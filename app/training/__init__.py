"""The loop, the step, the optimizer, and what is recorded and scored on the way."""
