"""What every other package stands on: the errors, the option schema and the console."""
