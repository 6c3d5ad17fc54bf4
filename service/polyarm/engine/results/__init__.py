"""What an experiment has found: the report, the timeline and the log."""
