"""Background work: the scheduler, and one file for each job."""
