"""Joining a visitor's keys, and erasing them."""

from polyarm import limits
from polyarm.errors import ApiError
from polyarm.schemas.decisions import AliasRequest
from polyarm.schemas.replies import Aliased
from polyarm.serving.transaction import Transaction
from polyarm.storage import alarms, aliases, catalog, statements
from polyarm.storage.session import Session


def join(transaction: Transaction, requests: list[AliasRequest]) -> list[set[str] | ApiError]:
    """For each request, all the keys that its visitor then has."""
    session, results = transaction.session, list[set[str] | ApiError]()
    session.lock_aliases()
    for request in requests:
        keys = aliases.keys_of(session, request.key, request.alias)
        if len(keys) > limits.VISITOR_KEYS:
            detail = f"A visitor may have at most {limits.VISITOR_KEYS} keys. Is one shared by many people?"
            results.append(ApiError("invalid_request", detail))
            continue
        if len(keys) > 1:
            aliases.link(session, keys)
        results.append(keys)
    return results


def count_decisions(joined: list[set[str] | ApiError], session: Session) -> list[Aliased | ApiError]:
    return [
        keys if isinstance(keys, ApiError) else Aliased(sum(catalog.with_keys(session, keys).values()))
        for keys in joined
    ]


def erase_keys(transaction: Transaction, ids: list[str], keys: set[str]) -> int:
    """Take the keys and contexts off their decisions in these experiments, and say how many there were."""
    session, erased = transaction.session, 0
    for serial in transaction.lock_unread(ids):
        if decisions := statements.load_decisions(
            session, statements.BY_KEY, [(serial, key) for key in keys]
        ):
            catalog.erase_visitor(session, serial, decisions)
            alarms.ring_all(session, serial)  # so that a model is fitted without them
            erased += len(decisions)
    return erased


def erase_links(transaction: Transaction, keys: set[str]) -> set[str]:
    """Unless an alias has meanwhile brought more keys, which are returned to be erased first."""
    transaction.session.lock_aliases()
    if not (more := aliases.keys_of(transaction.session, *keys) - keys):
        aliases.unlink(transaction.session, keys)
    return more
