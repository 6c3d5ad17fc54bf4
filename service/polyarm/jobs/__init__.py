"""The background jobs, one in each file. To add one, write its file and name it in `all_jobs`."""

from polyarm.jobs import analyse, close_windows, end, fit, merge, purge, rebuild, retain, rewind
from polyarm.learning.fitters import Fitters
from polyarm.scheduling.job import Job


def all_jobs(fitters: Fitters, upgrade: rebuild.Upgrade) -> list[Job]:
    """A simulation runs them in this order."""
    return [
        rewind.JOB,
        close_windows.JOB,
        purge.JOB,
        rebuild.job(upgrade),
        retain.JOB,
        merge.JOB,
        analyse.JOB,
        fit.job(fitters),
        end.JOB,
    ]
