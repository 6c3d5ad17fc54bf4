"""Creating, changing and reading experiments."""
