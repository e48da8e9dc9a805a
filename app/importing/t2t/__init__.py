"""Reads tensor2tensor's data and checkpoints. `programs` translates its command lines."""
