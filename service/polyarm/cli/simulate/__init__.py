"""`polyarm simulate`."""
