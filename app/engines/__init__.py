"""Ids to ids: the searches, and the scores of given pairs."""
