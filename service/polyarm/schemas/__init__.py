"""Request bodies and replies. Import a module by name: the client needs `replies`, and must load no NumPy."""
