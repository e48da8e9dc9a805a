"""Lockstep: trains translation models, scores them exactly and puts them to use."""
