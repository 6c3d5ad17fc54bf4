"""No statement may read more of the log than it needs, even where the planner has no statistics."""

from contextlib import closing

import pytest

from polyarm.migrations.runner import migrate
from polyarm.storage import catalog, models, statements, visitors
from polyarm.storage.database import Database
from polyarm.storage.rows import DecisionRow

DECISIONS = 20_000

QUERIES = {
    "by number": lambda session: session.lookup(statements.BY_NUMBER, [(1, 5), (1, 15_000)]),
    "by key": lambda session: session.lookup(statements.BY_KEY, [(1, "user-9000"), (1, "nobody")]),
    "between": lambda session: session.lookup(statements.BETWEEN, [(1, 10_000, 10_010)]),
    "newest pending": lambda session: session.lookup(statements.NEWEST_PENDING, [(1, 0, 2)]),
    "changed": lambda session: session.lookup(statements.CHANGED, [(1, 10_000, 10_010)]),
    "sampled": lambda session: session.lookup(models.SAMPLED, [(1, 5), (1, 15_000)]),
    "new for the sample": lambda session: session.lookup(models.NEW, [(1, 10_000, 10_010, 0.0, 1e9, 1e9)]),
    "changed for it": lambda session: session.lookup(models.CHANGED, [(1, 10_000, 10_010, None, 1e9, 1e9)]),
    "with key": lambda session: visitors.count_decisions(session, {"user-9000", "nobody"}),
}


def postgres_rows_read(session, query):
    query(session)
    return session.cursor.execute("""
        SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE '%decisions%'
    """).fetchone()[0]


def sqlite_steps(session, query):
    steps = []
    session.cursor.connection.set_progress_handler(lambda: steps.append(1), 1)
    query(session)
    return len(steps)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def filled(request, new_database):
    url = new_database(request.param)
    with closing(Database(url)) as database:
        migrate(database)
        with database.writing() as session:
            experiment = catalog.insert_experiment(
                session, "shop", 0, definition="{}", search_text="", pinned=False
            )
            rows = [
                DecisionRow(
                    1, n, 0, 0.5, key=f"user-{n}", number=n, outcome="pending" if n < 10 else "rewarded"
                )
                for n in range(1, DECISIONS)
            ]
            changes = statements.PendingWrites()
            for row in rows:
                row.feed_position = row.number
            changes.add_experiment(statements.experiment_values(experiment))
            changes.add_decisions(rows, last_stored=0)
            changes.add_contexts([(1, row.number, "{}") for row in rows])
            changes.save(session)
    return url


@pytest.mark.parametrize("name", QUERIES)
def test_a_lookup_does_not_scan(filled, name):
    work_done = sqlite_steps if filled.startswith("sqlite") else postgres_rows_read
    with closing(Database(filled)) as database, database.reading() as session:
        assert 0 < work_done(session, QUERIES[name]) < DECISIONS / 20
        assert QUERIES[name](session)


@pytest.mark.parametrize("transaction", [Database.reading, Database.writing])
@pytest.mark.thorough
def test_postgres_compiles_no_statement(new_database, transaction):
    with closing(Database(new_database("postgres"))) as database:
        migrate(database)
        with transaction(database) as session:
            assert session.cursor.execute("SHOW jit").fetchone() == ("off",)
