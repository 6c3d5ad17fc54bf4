"""Reading users' CSV and JSON lines files. The client-only package has this, so it must not need NumPy."""
