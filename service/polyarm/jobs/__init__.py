"""The background jobs, one in each file. To add one, write its file and name it in `all_jobs`."""

from polyarm.jobs import (
    analyse,
    close_windows,
    end,
    fit,
    guard,
    merge,
    post_notices,
    purge,
    rebuild,
    retain,
    review,
    rewind,
    sweep,
)
from polyarm.learning.fitters import Fitters
from polyarm.scheduling.job import Job
from polyarm.serving.scanner import Scanner
from polyarm.webhook import Webhook


def all_jobs(
    fitters: Fitters, scanner: Scanner, webhook: Webhook | None, upgrade: rebuild.Upgrade
) -> list[Job]:
    """A simulation runs them in this order."""
    return [
        rewind.JOB,
        close_windows.JOB,
        purge.JOB,
        sweep.job(scanner),
        rebuild.job(upgrade),
        retain.JOB,
        merge.JOB,
        guard.JOB,
        analyse.JOB,
        fit.job(fitters),
        review.JOB,
        end.JOB,
        post_notices.job(webhook),
    ]
