"""A long past for an experiment, written straight into its sums."""

from contextlib import closing
from random import Random

from polyarm.clock import SECOND
from polyarm.counting.state import find_state
from polyarm.storage import jobs, statements
from polyarm.storage.database import Database
from polyarm.storage.rows import REWARD_METRIC, PeriodRow
from tests.period_tables import clicks


def fill_hours(url, id, hours, arms_each_hour):
    """From its creation on, so many different arms get a decision each hour. The log stays empty."""
    random = Random(0)
    with closing(Database(url)) as database, database.writing() as session:
        session.allow_slow_statements()
        state = find_state(session, id)
        row, outcomes = state.row, [clicks(1, reward, 1 / len(state.arms)) for reward in (0, 1)]
        for hour in range(hours):
            changes = statements.PendingWrites()
            if hour:
                changes.add_periods(row.serial, [PeriodRow(row.period, row.period)])
            row.period = row.last_decided_at = state.created_at + hour * 3600 * SECOND
            cells = {
                (REWARD_METRIC, row.period, state.usual_offer.code, arm): outcomes[random.random() < 0.1]
                for arm in random.sample(state.active, arms_each_hour)
            }
            changes.add_sums(row.serial, row.generation, cells)
            changes.save(session)
        changes = statements.PendingWrites()
        row.version, row.decisions = changes.version, hours * arms_each_hour
        row.closed_through = row.decisions
        changes.add_experiment(statements.experiment_values(row))
        changes.save(session)
        jobs.make_all_due(session, [row.serial])
