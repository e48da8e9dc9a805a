"""The update step, optimizers and schedules, the outer loop and stopping."""
