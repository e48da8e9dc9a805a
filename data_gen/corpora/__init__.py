"""The readers of parallel text. Each turns files into batches of rows, as yet unnormalised."""
