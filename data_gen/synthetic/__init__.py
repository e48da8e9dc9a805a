"""Synthetic parallel text, made in chunks that resume, can be shared among jobs, and cannot be mixed up."""
