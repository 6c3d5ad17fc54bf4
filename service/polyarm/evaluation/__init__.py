"""What another policy would have earned, told from a log. It needs no NumPy, so the client alone has it."""
