"""Full load for many minutes, with windows closing throughout: `make soak`."""

import argparse
from contextlib import closing

from benchmarks.load.rig import DATABASES, Rig, Workload, load_and_verify, megabytes, print_table
from polyarm.storage.database import Database

SIZE = {
    "SQLite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "PostgreSQL": "SELECT pg_database_size(current_database())",
}


def soak(rig, kind, minutes, keep_seconds):
    workload = Workload("soak", definition={"reward": {"window_seconds": 60}, "keep_seconds": keep_seconds})
    service = rig.service(kind)
    workload.create(service)
    for minute in range(1, minutes + 1):
        measured = load_and_verify(service, workload, 60)
        decisions, _ = workload.stored(service)
        with closing(Database(service.database_url)) as database, database.reading() as session:
            [size] = session.cursor.execute(SIZE[kind]).fetchone()
        latencies = f"{measured.p50_ms:.1f}", f"{measured.p99_ms:.1f}"
        yield (
            kind,
            minute,
            f"{measured.rate:,.0f}",
            *latencies,
            f"{megabytes(service):.0f}",
            f"{size / 1e6:,.0f}",
            size // decisions,
        )
    service.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--keep-seconds", type=int, help="retention, of at least 60")
    options = parser.parse_args()
    with Rig() as rig:
        header = [
            "database",
            "minute",
            "per second",
            "p50 ms",
            "p99 ms",
            "MB",
            "MB stored",
            "bytes a decision",
        ]
        print_table(
            header,
            (
                row
                for kind in options.databases
                for row in soak(rig, kind, options.minutes, options.keep_seconds)
            ),
        )


if __name__ == "__main__":
    main()
