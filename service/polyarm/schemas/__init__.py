"""Request bodies, replies, and the declaration of an experiment's settings.

This file imports nothing, because the client needs `replies` and must not load NumPy through the others.
"""
