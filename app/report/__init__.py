"""Runs as a person reads them: their status, and one self-contained HTML page."""
