"""The mathematics. Nothing here does I/O, reads a clock or owns a random generator."""
