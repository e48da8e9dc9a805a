"""One module for each file format. It yields units, and writes them back if it is a document."""
