"""Other systems' data and models, one folder for each source."""
