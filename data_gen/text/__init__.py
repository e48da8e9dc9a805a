"""What text is made of: languages, directions, lines and segments."""
