"""What every other package stands on: lines of text, atomic files and locks, the console, the option schema."""
