"""Turns a time budget into ordinary options, once, before step 1."""
