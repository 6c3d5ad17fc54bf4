"""Listing notices. The jobs that find something to tell write them, by `UnitOfWork.notify`."""

from polyarm.clock import as_datetime
from polyarm.counting.state import find_state
from polyarm.schemas.replies import Notice, NoticePage
from polyarm.storage import notices
from polyarm.storage.notices import NoticeRow
from polyarm.storage.session import Session


def list_notices(session: Session, id: str | None, after: int | None, limit: int) -> NoticePage:
    if id is not None:
        find_state(session, id)  # a mistyped id must not look like a quiet experiment
    rows = notices.newest(session, id, after, limit + 1)
    page = list(map(as_notice, rows[:limit]))
    return NoticePage(page, str(page[-1].id) if len(rows) > limit else None)


def as_notice(row: NoticeRow) -> Notice:
    return Notice(row.number, as_datetime(row.at), row.experiment_id, row.kind, row.arm, row.text)
