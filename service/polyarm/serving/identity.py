"""Joining a visitor's keys by aliases, and erasing them."""

from polyarm import limits
from polyarm.errors import ApiError
from polyarm.schemas.decisions import AliasRequest
from polyarm.schemas.replies import Aliased
from polyarm.serving.transaction import Transaction
from polyarm.storage import jobs, statements, visitors


def join(transaction: Transaction, requests: list[AliasRequest]) -> list[Aliased | ApiError]:
    session, results = transaction.session, list[Aliased | ApiError]()
    session.lock_aliases()
    for request in requests:
        keys = visitors.keys_of(session, request.key, request.alias)
        if len(keys) > limits.VISITOR_KEYS:
            detail = f"A visitor may have at most {limits.VISITOR_KEYS} keys. Is one shared by many people?"
            results.append(ApiError("invalid_request", detail))
            continue
        if len(keys) > 1:
            visitors.link(session, keys)
        results.append(Aliased(visitors.count_decisions(session, keys).total()))
    return results


def anonymise(transaction: Transaction, ids: list[str], keys: set[str]) -> int:
    """Take the keys and contexts off their decisions in these experiments, and say how many there were."""
    session, erased = transaction.session, 0
    serials = transaction.lock_without_loading(ids)
    for serial in serials:
        if decisions := statements.load_decisions(
            session, statements.BY_KEY, [(serial, key) for key in keys]
        ):
            visitors.anonymise(session, serial, decisions)
            erased += len(decisions)
    jobs.make_all_due(session, serials)  # the fit among them, so that no context model keeps them
    return erased


def refit_after_retention(transaction: Transaction) -> None:
    """Have the context models fitted again whose logs may no longer show that they learned from a visitor."""
    jobs.make_due_where_trimmed(transaction.session, "fit")


def erase_links(transaction: Transaction, keys: set[str]) -> set[str]:
    """Erase the links between these keys, unless an alias has meanwhile added more. Returns any such keys."""
    transaction.session.lock_aliases()
    if not (more := visitors.keys_of(transaction.session, *keys) - keys):
        visitors.unlink(transaction.session, keys)
    return more
