"""A run in another library's format, checked against its source and described by a model card."""
