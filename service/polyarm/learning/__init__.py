"""What is learned from the statistics: the estimates, the analysis and the context model."""
