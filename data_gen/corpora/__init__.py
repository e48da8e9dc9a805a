"""Names and finds corpora, and turns the units of their files into the pairs of a direction."""
