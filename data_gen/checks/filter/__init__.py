"""The learned filter: which pairs of a corpus to trust, by what the corpus itself shows, in any two languages."""
