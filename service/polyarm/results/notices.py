"""Listing notices. The jobs that find something to tell write them, by `UnitOfWork.notify`."""

from polyarm.clock import as_datetime
from polyarm.counting.state import no_such_experiment
from polyarm.schemas.replies import Notice, NoticePage
from polyarm.scope import Scope
from polyarm.storage import notices, statements
from polyarm.storage.notices import NoticeRow
from polyarm.storage.session import Session


def list_notices(
    session: Session, id: str | None, after: int | None, limit: int, scope: Scope | None
) -> NoticePage:
    if id is not None:  # a mistyped id must not look like a quiet experiment
        is_hidden = scope is not None and id not in scope
        if is_hidden or not statements.find_experiments(session, statements.FIND, [id]):
            raise no_such_experiment(id)
    rows = notices.newest(session, id, after, limit + 1, scope)
    page = list(map(as_notice, rows[:limit]))
    return NoticePage(page, str(page[-1].id) if len(rows) > limit else None)


def as_notice(row: NoticeRow) -> Notice:
    return Notice(row.number, as_datetime(row.at), row.experiment_id, row.kind, row.arm, row.text)
