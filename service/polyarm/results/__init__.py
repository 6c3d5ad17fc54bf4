"""What an experiment has found: the report, the gain, the timeline and the log."""
