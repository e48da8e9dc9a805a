"""Keras layers, the Transformer and the loss."""
