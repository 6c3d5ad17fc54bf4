from functools import partial

import pytest

from tests.api.driver import Experiment
from tests.conftest import DATABASES
from tests.support.clocked import ClockedService


@pytest.fixture(scope="session", params=DATABASES)
def clocked(request, new_database):
    """A service without keys on each database, which tests share. Its clock stands still until `wait`."""
    with ClockedService(new_database(request.param)) as service:
        yield service


@pytest.fixture
def api(clocked):
    clocked.random.seed(0)  # so that a test draws the same arms, whichever tests came before it
    return clocked.http


@pytest.fixture
def create(api):
    """Makes an experiment with a fresh id, and by default the arms `a` and `b`."""
    return partial(Experiment.create, api)
