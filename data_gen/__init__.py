"""Text to dataset: readers, vocabularies and the stored format. Imports neither `app` nor TensorFlow."""
