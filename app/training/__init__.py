"""Training. `job` is one worker's whole story, and `loop` is the training loop."""
