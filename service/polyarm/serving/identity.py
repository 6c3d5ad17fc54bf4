"""Joining a visitor's keys by aliases, and erasing them."""

from polyarm import limits
from polyarm.errors import ApiError
from polyarm.schemas.decisions import AliasRequest
from polyarm.schemas.replies import Aliased
from polyarm.serving import excluding
from polyarm.serving.transaction import Transaction
from polyarm.storage import excluded_keys, jobs, statements, visitors


def join(transaction: Transaction, requests: list[AliasRequest]) -> list[Aliased | ApiError]:
    session, results = transaction.session, list[Aliased | ApiError]()
    session.lock_aliases()
    joined: set[str] = set()
    for request in requests:
        keys = visitors.keys_of(session, request.key, request.alias)
        if len(keys) > limits.VISITOR_KEYS:
            detail = f"A visitor may have at most {limits.VISITOR_KEYS} keys. Is one shared by many people?"
            results.append(ApiError("invalid_request", detail))
            continue
        if len(keys) > 1:
            visitors.link(session, keys)
            joined |= keys
        results.append(Aliased(visitors.count_decisions(session, keys).total()))
    _extend_exclusions(transaction, joined)
    return results


def _extend_exclusions(transaction: Transaction, keys: set[str]) -> None:
    """An exclusion that names one key of a visitor covers what they did under the others too."""
    session = transaction.session
    for unit in transaction.lock(excluded_keys.experiments_naming(session, keys)).values():
        wanted = [(unit.state.row.serial, key) for key in keys]
        decisions = statements.load_decisions(session, statements.BY_KEY, wanted)
        excluding.refresh(unit, [decision.number for decision in decisions])
        excluding.settle(unit)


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
    """Erase the last traces of these keys, unless an alias has added more. Returns any such keys."""
    transaction.session.lock_aliases()
    if not (more := visitors.keys_of(transaction.session, *keys) - keys):
        visitors.unlink(transaction.session, keys)
        excluded_keys.forget(transaction.session, keys)
    return more
