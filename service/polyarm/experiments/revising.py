"""What every edit has in common: who makes it, on what condition, and how it ends in a revision."""

from typing import Any, NamedTuple

from pydantic_core import to_json

from polyarm.counting.metrics import STORED_SERIES, series_for
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import ApiError
from polyarm.experiments.validation import check_servable
from polyarm.experiments.views import ExperimentJson, describe
from polyarm.schemas.experiments import Definition
from polyarm.schemas.measures import Measure
from polyarm.serving.transaction import Transaction
from polyarm.storage import revisions, sums
from polyarm.storage.searching import folded

type Change = dict[str, Any]  # as a revision shows it


class Editor(NamedTuple):
    name: str
    if_revision: int | None = None  # the revision that they saw, if the edit must not follow any other

    def check(self, revision: int) -> None:
        if self.if_revision not in (None, revision):
            raise ApiError(
                "experiment_changed",
                f"The experiment has changed meanwhile: its revision is {revision}, not {self.if_revision}.",
            )


LOCAL = Editor("local")  # where there are no keys
SERVICE = Editor("polyarm")


def lock_for(transaction: Transaction, id: str, editor: Editor) -> UnitOfWork:
    unit = transaction.lock_one(id)
    editor.check(unit.state.revision)
    return unit


def record(unit: UnitOfWork, editor: Editor, change: Change, definition: Definition | None = None) -> None:
    """Check the experiment as an edit has left it, act on that, and write a revision if anything changed."""
    state, row = unit.state, unit.state.row
    old, was_served = state.definition, _how_served(state)
    if definition:
        unit.update_definition(ended_at=state.ended_at, **columns_of(row.id, definition))
    state.define(definition or old)
    check_servable(state)
    _renew_series(unit)

    if _changes_contributions(old, state.definition):
        unit.start_rebuild()
    if was_served != _how_served(state):
        row.period_full_at = 0  # so that the next decision starts a period
        if row.decisions:
            row.updates_at_shift = row.updates
            unit.analyse_soon()
    if state.seeks_verdict and not old.policy.seeks_verdict:
        unit.analyse_soon()

    now = unit.tick()
    if change:
        text = as_text(change) or ""
        state.revision = revisions.add(unit.session, row.serial, now, editor.name, row.decisions + 1, text)
        unit.note_status()
        unit.jobs_may_be_due = True


def reply(transaction: Transaction, unit: UnitOfWork) -> ExperimentJson:
    transaction.save()  # which finishes a short rebuild, so that the reply shows its result
    return describe(unit.session, unit.state, unit.now)


def columns_of(id: str | None, definition: Definition) -> dict[str, Any]:
    """The columns of `definitions` that follow from the definition."""
    return {
        "definition": definition.model_dump_json(),
        "search_text": folded(f"{id}\n{definition.description}"),
        "pinned": definition.pinned_arm is not None,
    }


def as_text(value: Any) -> str | None:
    return None if value is None else to_json(value, inf_nan_mode="null").decode()


def _how_served(state: ExperimentState) -> object:
    limits = None if state.max_shares is None else state.max_shares.tolist()
    return state.active, state.definition.pinned_arm, limits


def _changes_contributions(old: Definition, new: Definition) -> bool:
    """Whether the decisions that have been counted would now add something else to the statistics."""
    measures: list[tuple[Measure, Measure]] = [(old.reward, new.reward)]
    measures += [(old.metrics[name], new.metrics[name]) for name in old.metrics.keys() & new.metrics.keys()]
    has_new_cap = any(before.cap != after.cap for before, after in measures)
    return has_new_cap or old.policy.half_life_seconds != new.policy.half_life_seconds


def _renew_series(unit: UnitOfWork) -> None:
    """Start the sums of new metrics and guardrails, and drop those of any that have gone."""
    state = unit.state
    needed = series_for(state.definition.metrics, state.series, state.row.decisions)
    if needed == state.series:
        return
    for series in set(state.series) - set(needed):
        sums.drop_metric(unit.session, state.row.serial, series.number)
    state.series, state.row.period_full_at = needed, 0
    unit.update_definition(series=STORED_SERIES.dump_json(needed).decode())
