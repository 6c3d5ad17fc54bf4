"""Posts each notice to the webhook until it has been taken, and removes old notices.

It runs for the whole service, on one replica at a time, so a chat gets one message after another.
"""

import logging
from functools import partial

from polyarm.clock import SECOND
from polyarm.outages import log_now_and_then
from polyarm.results.notices import as_notice
from polyarm.scheduling.job import Job, Run
from polyarm.serving.transaction import Transaction
from polyarm.storage import notices
from polyarm.storage.jobs import AT_ONCE, NEVER, Schedule
from polyarm.storage.notices import NoticeRow
from polyarm.webhook import Webhook

KEPT_FOR = 30 * 24 * 3600 * SECOND
FIRST_WAIT, LONGEST_WAIT = SECOND, 300 * SECOND  # before a retry; each is twice as long as the last
RETRY_WITHOUT_WEBHOOK = 60 * SECOND  # a notice that has failed waits for a replica that has one


async def _run(webhook: Webhook | None, run: Run) -> Schedule | None:
    if webhook is None:
        return await run.transact(_do_without_webhook)

    async def step() -> Schedule | None:
        row = await run.transact(
            lambda transaction, _: notices.next_to_post(transaction.session, LONGEST_WAIT)
        )
        if row is None:
            return await run.transact(_tidy)
        if failure := await webhook.post(as_notice(row)):
            log_now_and_then(logging.WARNING, f"Posting a notice failed, and will be tried again: {failure}")
        await run.transact(partial(_record_attempt, row, has_failed=bool(failure)))
        return AT_ONCE

    return await run.repeat(step)


def _record_attempt(row: NoticeRow, transaction: Transaction, _: int, *, has_failed: bool) -> None:
    wait = min(FIRST_WAIT * 2**row.attempts, LONGEST_WAIT)
    retry_at = transaction.session.now() + wait if has_failed else None
    notices.record_attempt(transaction.session, row.number, retry_at)


def _do_without_webhook(transaction: Transaction, chunk: int) -> Schedule | None:
    """A webhook that is set later should not be flooded with all that happened before."""
    notices.leave_unposted(transaction.session)
    return _tidy(transaction, chunk, earliest_attempt=transaction.session.now() + RETRY_WITHOUT_WEBHOOK)


def _tidy(transaction: Transaction, chunk: int, earliest_attempt: int = 0) -> Schedule | None:
    """Remove old notices, and say when there is next anything to do."""
    session = transaction.session
    if (oldest := notices.remove_older(session, session.now() - KEPT_FOR, chunk)) is None:
        return None
    attempt = notices.next_attempt_at(session)
    return Schedule(
        at=min(oldest + KEPT_FOR + 1, NEVER if attempt is None else max(attempt, earliest_attempt))
    )


def job(webhook: Webhook | None) -> Job:
    return Job(notices.POSTING_JOB, partial(_run, webhook))
