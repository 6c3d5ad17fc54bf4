"""Which columns of a file of rewards are read."""

import csv
import re
from collections.abc import Mapping, Sequence

from polyarm.errors import PolyarmError
from polyarm.files.table import Layout, TableFile, normalised_name, patterns_for

ADVICE = "Name them as in --columns key=Email,reward=Total,event=Order, or give every row's with --reward 1"
HINTS = r"e ?mail|customer|user|visitor|total|amount|revenue|price|order|transaction|\bid\b|^name$"
USUAL_NAMES = {
    "decision_id": ["decision ?id"],
    "key": ["key", "(user|visitor|customer)( ?id)?", "(customer )?e ?mail( address)?"],
    "arm": ["arm"],
    "reward": ["reward", "value|amount|revenue", "(order |grand )?total( amount)?"],
    # Beside an order's id, a column called "event" may hold ids too, or only a kind such as "purchase".
    "event": ["event|event ?id|(order|transaction) ?id"],
    "metric": ["metric"],
    "replace": ["replace"],
    "experiment": ["experiment"],
    "currency": ["currency( code)?", "order currency|währung|devise|moneda|valuta"],
    "refund": ["amount refunded|refunded amount|(order )?refund amount", "refund(s|ed)?( total)?"],
    "status": ["financial status", "payment status", "order status", "status"],
    "kind": ["transaction type", "type", "event (name|type)", "event"],
}
# These have their meaning only in a file of payments. Elsewhere, a row that "failed" may well be a reward.
PAYMENT_FIELDS = "refund", "status", "kind"
MONEY = re.compile(r"amount|revenue|total|price|sales|gross|\bnet\b|betrag|umsatz|summe|montant|import[eo]")
NET_OF_REFUNDS = re.compile(r"\bnet\b|refund")
ORDER_IDS = re.compile(
    r"id|(order|invoice|receipt|transaction|payment|charge)( ?(id|number|no|nr|name))?|bestell ?(nummer|nr)"
)


class RewardLayout(Layout):
    """The columns of a file of rewards. Which of them are read depends on what the reward is."""

    def find(self, names: Sequence[str]) -> dict[str, list[int]]:
        found = super().find(names)
        reward = normalised_name(names[found["reward"][0]]) if "reward" in found else ""
        unread = set() if _is_money(reward, "currency" in found) else set(PAYMENT_FIELDS)
        if not reward or NET_OF_REFUNDS.search(reward):
            unread.add("refund")
        unread.difference_update(self.required)  # a column that --columns names is always read
        return {field: indexes for field, indexes in found.items() if field not in unread}


def reward_layout(columns: str | None, shared: Mapping[str, object]) -> Layout:
    """Say which columns to look for: those that --columns names, and the usual names for the rest.

    `shared` holds the fields that are the same in every row, and so need no column.
    """
    patterns = {field: names for field, names in USUAL_NAMES.items() if field not in shared}
    required = ["key or decision_id"] if "reward" in shared else ["key or decision_id", "reward"]
    named = _named_columns(columns, list(patterns))
    if normalised_name(named.get("reward", "")) == "converted amount":  # Stripe gives all in two currencies
        patterns |= {"currency": ["converted currency"], "refund": ["converted amount refunded"]}
    for field, name in named.items():
        patterns[field] = patterns_for(name) if name else []
        if name and field not in required:
            required.append(field)
    return RewardLayout(patterns, required, ADVICE, HINTS)


def holds_money(table: TableFile) -> bool:
    """Whether a file's rows are payments, as opposed to clicks or ratings."""
    return _is_money(normalised_name(table.column("reward")), "currency" in table.indexes)


def check_orders_are_named(table: TableFile) -> None:
    """Raise ValueError if the payments have ids that are not read.

    A customer's next order would pass for a repeat of this one. The ids cannot just be read either, since
    rows that were once loaded without them would count again.
    """
    has_amounts = "reward" in table.indexes and holds_money(table)
    if has_amounts and table.layout.patterns.get("event") and "event" not in table.indexes:
        for index, name in enumerate(table.names):
            if index not in table.indexes.values() and ORDER_IDS.fullmatch(normalised_name(name)):
                raise ValueError(
                    f"the column {name!r} may tell one order from another. Read it with --columns "
                    f"event={name!r}, or give --columns event= if each visitor has only one reward"
                )


def _is_money(reward_column: str, has_currency: bool) -> bool:
    return has_currency or MONEY.search(reward_column) is not None


def _named_columns(columns: str | None, fields: list[str]) -> dict[str, str]:
    named = {}
    for assignment in next(csv.reader((columns or "").splitlines(), skipinitialspace=True), []):
        field, equals, name = (part.strip() for part in assignment.partition("="))
        if not equals or field not in fields:
            raise PolyarmError(
                f"--columns takes FIELD=COLUMN, for the fields {', '.join(fields)}; not {assignment!r}"
            )
        named[field] = name
    return named
