"""A long past for an experiment, written straight into its sums."""

from contextlib import closing
from dataclasses import astuple
from random import Random

from sqlalchemy import update

from polyarm.clock import SECOND
from polyarm.experiments.views import find_state
from polyarm.storage import sums
from polyarm.storage.database import Database
from polyarm.storage.tables import experiments
from tests.period_tables import clicks

NO_TILTS = (0,) * 5


def fill_hours(url, id, hours, arms_each_hour):
    """From its creation on, so many different arms get a decision each hour. The log stays empty."""
    random = Random(0)
    with closing(Database(url)) as database, database.writing() as session:
        session.allow_slow_statements()
        state = find_state(session, id)
        outcomes = [(*astuple(clicks(1, reward, 1 / len(state.arms))), *NO_TILTS) for reward in (0, 1)]
        for hour in range(hours):
            period = state.created_at + hour * 3600 * SECOND
            arms = random.sample(state.active, arms_each_hour)
            cells = [(period, state.usual_choices, arm, *outcomes[random.random() < 0.1]) for arm in arms]
            sums.add(session, state.row.serial, state.row.edition, cells)
        due = update(experiments).where(experiments.c.id == id)
        session.execute(due.values(analyse_at=0, version=0))
