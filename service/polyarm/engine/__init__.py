"""The use cases, and the writer that commits them together. No HTTP."""
