"""Checks all of an experiment's stored statistics against a fresh count of its checkpoint and its log."""

from contextlib import closing
from dataclasses import asdict

import numpy as np
import pytest

from polyarm.counting.aggregates import Aggregates
from polyarm.counting.periods import Periods
from polyarm.counting.rebuild import count_into
from polyarm.counting.state import find_state
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.stats.sums import Sums, no_sums
from polyarm.storage import statements, sums
from polyarm.storage.database import Database
from polyarm.storage.rows import REWARD_METRIC
from tests.support.programs import wait_until

# These follow the order and the timing of the rewards, which the log does not repeat.
NOT_IN_THE_LOG = {"not_due", "assumed_delay", "last_offered"}


def assert_rebuild_changes_nothing(database_url, id):
    def settled():
        with database.reading() as session:
            state = find_state(session, id)
            return not (state.rebuild or state.sweep) and (
                state,
                stored(session, state),
                counted_afresh(session, state),
            )

    with closing(Database(database_url)) as database:
        state, live, fresh = wait_until(settled, "a rebuild to finish")
    for arm in state.arms:
        if state.excluded:  # an arm's time does not go back when its newest decisions are taken out
            fresh.stats[arm]._age_to(live.stats[arm].as_of, state.rules, 1)
        ignored = NOT_IN_THE_LOG | ({"q", "mean", "spread"} if state.rules.step_size else set())
        assert_close(asdict(live.stats[arm]), asdict(fresh.stats[arm]), ignored, f"arm {arm}")
    for cell in live.unsaved_sums.keys() | fresh.unsaved_sums.keys():
        kept, counted = (asdict(each.unsaved_sums.get(cell, no_sums())) for each in (live, fresh))
        assert_close(kept, counted, set(), f"cell {cell}")


def assert_close(live, fresh, ignored, place):
    size = max(map(abs, (value for name, value in live.items() if name not in {"as_of", *ignored})))
    for name in live.keys() - ignored:
        assert live[name] == pytest.approx(fresh[name], rel=1e-9, abs=1e-9 * (1 + size)), f"{name} of {place}"
        assert np.isfinite(live[name])


def stored(session, state):
    return with_stored_cells(session, state, state.row.generation, state.live.stats)


def counted_afresh(session, state):
    serial = state.row.serial
    fresh = with_stored_cells(session, state, sums.CHECKPOINT, sums.checkpoint_stats(session, serial))
    state.complete(fresh)
    logged = statements.decisions_between(session, serial, state.retention.trimmed, state.row.decisions)
    count_into(fresh, UnitOfWork(session, state, session.now()), logged)
    return fresh


def with_stored_cells(session, state, generation, stats):
    aggregates = Aggregates(generation, stats, state.rules)
    cells = {
        (metric, *row[:3]): Sums(*row[3:])
        for metric in (REWARD_METRIC, *(series.number for series in state.series))
        for row in sums.load(session, {state.row.serial: generation}, metric)[state.row.serial]
    }
    aggregates.unsaved_sums = Periods.load(session, state).compact(cells)
    return aggregates
