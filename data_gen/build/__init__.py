"""The passes over the training text: cleaning, sampling for the vocabulary, encoding."""
