"""How decisions become statistics: the log's rows, what each adds to the sums, and rebuilding those sums."""
