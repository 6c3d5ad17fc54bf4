"""Selects and rewards."""
