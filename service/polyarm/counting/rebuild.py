"""Counting an experiment's log afresh, a chunk at a time.

A rebuild counts into a new generation beside the live one. A change to a decision that it has been past goes
into both, so the new one is exact when it takes over, and a crash at any point loses nothing.
"""

import math

from polyarm.counting.aggregates import Aggregates
from polyarm.counting.contribution import contribution_of
from polyarm.counting.periods import Periods
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.rules import CountingRules
from polyarm.storage import statements, sums
from polyarm.storage.rows import DecisionRow
from polyarm.storage.statements import PendingWrites

_COMPARED = ("n", "q", "selections", "pending", "weight", "mean", "spread", "awaited", "as_of")


def counted_through(state: ExperimentState) -> int:
    """The number of the last decision that the rebuild under way has counted, or has in its checkpoint."""
    assert state.rebuild
    return state.rebuild.through or state.retention.trimmed


def share_done(state: ExperimentState) -> float:
    """How far the work has come that makes an experiment unfit to report on."""
    if sweep := state.sweep:
        return sweep.through / max(sweep.last, 1)
    return counted_through(state) / max(state.row.decisions, 1)


def advance(unit: UnitOfWork, chunk: int) -> bool:
    """Count the next `chunk` decisions. After the last, put the new generation in use and return True."""
    session, state, progress = unit.session, unit.state, unit.state.rebuild
    assert progress
    unit.save()  # the log is read below, so it must be up to date
    if progress.through is None:
        state.next_generation = _checkpoint(unit, progress.generation)
        state.next_generation.changed_arms.update(state.arms)
        sums.copy_checkpoint(session, state.row.serial, progress.generation)

    assert state.next_generation
    after = counted_through(state)
    progress.through = min(after + chunk, state.row.decisions)
    decisions = statements.decisions_between(session, state.row.serial, after, progress.through)
    count_into(state.next_generation, unit, decisions)
    if is_finished := progress.through == state.row.decisions:
        _take_over(unit, state.next_generation)
    return is_finished


def drop_replaced(unit: UnitOfWork, chunk: int | None) -> bool:
    """Remove some of the generations before the live one, and say whether that was all."""
    row = unit.state.row
    return sums.drop_generations(unit.session, row.serial, 0, row.generation - 1, chunk)


def add_to_checkpoint(unit: UnitOfWork, decisions: list[DecisionRow]) -> None:
    """Count decisions that are leaving the log into the generation that rebuilds start from."""
    checkpoint, writes = _checkpoint(unit, sums.CHECKPOINT), PendingWrites()
    count_into(checkpoint, unit, decisions)
    checkpoint.move_writes_to(writes, unit.state.row.serial)
    writes.save(unit.session)


def _checkpoint(unit: UnitOfWork, generation: int) -> Aggregates:
    """The arms' statistics over their histories and the decisions that have left the log."""
    state = unit.state
    aggregates = Aggregates(generation, sums.checkpoint_stats(unit.session, state.row.serial), state.rules)
    state.complete(aggregates)
    return aggregates


def count_into(aggregates: Aggregates, unit: UnitOfWork, decisions: list[DecisionRow]) -> None:
    """Count decisions, as they stand now, into a generation that does not have them yet."""
    state = unit.state
    aggregates.delay = state.live.delay
    for decision in decisions:
        aggregates.apply(decision, None, contribution_of(decision, state.rules), state.rules)
        for series in state.series:
            new = state.contribution_to(series, decision)
            aggregates.apply_to_series(series, decision, None, new, state.metric_rules[series.metric])
    aggregates.unsaved_sums = Periods.load(unit.session, state).compact(aggregates.unsaved_sums)


def _take_over(unit: UnitOfWork, rebuilt: Aggregates) -> None:
    state = unit.state
    assert state.rebuild
    for arm, old in state.live.stats.items():
        rebuilt.stats[arm] = _reconciled(old, rebuilt.stats[arm], state.rules, state.rebuild.keeps_order)
    rebuilt.changed_arms.update(rebuilt.stats)
    state.live, state.next_generation, state.rebuild = rebuilt, None, None
    state.row.generation = rebuilt.generation
    state.define(state.definition)
    unit.analyse_soon()
    unit.jobs_may_be_due = True


def _reconciled(
    old: ArmStats[float], new: ArmStats[float], rules: CountingRules, keeps_order: bool
) -> ArmStats[float]:
    """An arm's rebuilt statistics, with what only the live ones know, such as the order of its rewards."""
    new.last_offered = old.last_offered
    # Under a step size, q follows the order in which rewards came, and a rebuild goes by the log's.
    if rules.step_size and keeps_order:
        if not rules.half_life and math.isclose(new.mean, new.q):  # no reward has been capped
            new.mean = old.q
        new.q = old.q
    if all(math.isclose(getattr(old, name), getattr(new, name), rel_tol=1e-11) for name in _COMPARED):
        # They differ only by the order of adding. A rebuild that finds nothing should move no digit.
        old.delays, old.log_delays, old.squared_log_delays = (
            new.delays,
            new.log_delays,
            new.squared_log_delays,
        )
        return old
    return new
