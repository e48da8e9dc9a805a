"""The text path: what happens to a line before and after the model. Nothing here needs TensorFlow."""
