"""Creating, changing and deleting experiments.

Each edit is a transaction, which a refusal undoes.
"""

from polyarm.counting.state import ExperimentState, no_such_experiment, starting_stats
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import ApiError
from polyarm.experiments.arms import insert_arms
from polyarm.experiments.revising import SERVICE, Change, Editor, columns_of, lock_for, record, reply
from polyarm.experiments.validation import changed_definition
from polyarm.experiments.views import ExperimentJson
from polyarm.schemas.experiments import Definition, ExperimentChange, NewExperiment, rules_of
from polyarm.serving.transaction import Transaction
from polyarm.stats.analysis import first_due
from polyarm.storage import catalog, revisions
from polyarm.storage.rows import Retention
from polyarm.storage.statements import StoredExperiment


def create_experiment(transaction: Transaction, new: NewExperiment, editor: Editor) -> ExperimentJson:
    if unit := create(transaction, new, editor):
        return reply(transaction, unit)
    raise ApiError("experiment_exists", f"The experiment {new.id!r} exists; choose another id, or delete it.")


def create(transaction: Transaction, new: NewExperiment, editor: Editor) -> UnitOfWork | None:
    """Returns None if the id is taken."""
    session, now, definition = transaction.session, transaction.session.now(), new.definition()
    row = catalog.insert_experiment(session, new.id, now, **columns_of(new.id, definition))
    if row is None:
        return None
    row.analyse_after = first_due(len(new.arms), seeks_verdict=definition.policy.seeks_verdict)
    rules = rules_of(definition.policy, definition.reward)
    arms = insert_arms(session, row.serial, dict(enumerate(new.arms)), rules, now)
    stored = StoredExperiment(
        row=row,
        created_at=now,
        ended_at=None,
        definition="",
        retention=Retention(),
        next_arm=len(arms),
        arms=arms,
        stats={row.generation: {number: starting_stats(arm, rules) for number, arm in arms.items()}},
    )
    unit = transaction.add(ExperimentState(stored, definition), now)
    unit.state.live.changed_arms.update(arms)
    if any(arm.features for arm in new.arms):
        unit.use_context()
    record(unit, editor, {"created": definition.model_dump() | {"arms": [arm.name for arm in new.arms]}})
    return unit


def change_experiment(
    transaction: Transaction, id: str, change: ExperimentChange, editor: Editor
) -> ExperimentJson:
    unit = lock_for(transaction, id, editor)
    new = changed_definition(unit.state.definition, change)
    record(unit, editor, prepare_for(unit.state, new), new)
    return reply(transaction, unit)


def prepare_for(state: ExperimentState, new: Definition) -> Change:
    """Let an ending last only as long as its pin, and return the settings that differ in a new definition."""
    if (
        state.ended_at is not None
        and new.pinned_arm is not None
        and new.end not in (None, state.definition.end)
    ):
        raise ApiError(
            "invalid_request",
            'end: this experiment has ended. To run it again, send "pinned_arm": null with the new end.',
        )
    if new.pinned_arm is None:
        state.ended_at = None
    return _differences(state.definition, new)


def end_experiment(unit: UnitOfWork, arm: str, reason: str) -> None:
    """Pin an arm because a condition of the experiment's `end` is met."""
    unit.state.ended_at = unit.tick()
    definition = unit.state.definition.model_copy(update={"pinned_arm": arm})
    record(unit, SERVICE, {"pinned_arm": arm, "ended": reason}, definition)


def delete_experiment(transaction: Transaction, id: str, editor: Editor) -> None:
    """Free the id at once. A job purges the rest in chunks."""
    if not (serials := transaction.lock_without_loading([id])):
        raise no_such_experiment(id)
    editor.check(revisions.latest(transaction.session, serials[0]))
    catalog.mark_deleted(transaction.session, serials[0])


def _differences(old: Definition, new: Definition) -> Change:
    """The settings that have changed, as a PATCH would give them."""
    before, after = old.model_dump(), new.model_dump()
    changed = _changed_fields(before, after)
    for name in changed.keys() & {"reward", "metrics"}:
        changed[name] = _changed_fields(before[name], after[name])
    return changed


def _changed_fields(before: Change, after: Change) -> Change:
    return {name: after.get(name) for name in before | after if after.get(name) != before.get(name)}
