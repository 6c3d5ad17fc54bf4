import pytest

from tests.api.driver import Experiment
from tests.support.clocked import ClockedService


@pytest.fixture(scope="session")
def nearby(new_database):
    """A service in this process, so that a test can lower its limits."""
    with ClockedService(new_database("sqlite")) as service:
        yield service


@pytest.fixture
def experiment(service):
    return Experiment.create(service.http)
