"""This process: its settings, its memory, the start of TensorFlow, and its devices."""
