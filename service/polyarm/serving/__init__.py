"""Answering requests: the writer that commits them together, and the rules of select, rank and reward."""
