"""Finds and reads parallel text. `formats` names each file's format, and a module for each format reads its rows."""
