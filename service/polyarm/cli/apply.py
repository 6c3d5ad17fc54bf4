"""`polyarm apply`, which brings experiments to the definitions in a file."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from polyarm.cli.remote import AsJson, DryRun, Url, connect, print_json
from polyarm.errors import ApiError, PolyarmError
lazy from polyarm.cli import display
lazy from polyarm.cli.definitions_file import read_definitions
lazy from polyarm.client import Client
lazy from polyarm.schemas.replies import Differences

CHECKS_AT_ONCE = 4


def apply(
    file: Annotated[Path, typer.Argument(help="A YAML file with a list of experiments")],
    dry_run: DryRun = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create experiments, or bring them to the definitions in a file, and print the differences."""
    definitions = {definition["id"]: definition for definition in read_definitions(file)}
    with connect(url) as client:
        # All are checked before any is changed, so that a mistake in the file changes nothing.
        with ThreadPoolExecutor(CHECKS_AT_ONCE) as pool:
            found = dict(
                zip(definitions, pool.map(partial(_compare, client), definitions.values()), strict=True)
            )
        different = {id: differences for id, differences in found.items() if differences.changes}
        for id, differences in different.items():
            if not dry_run:
                with _naming(id):
                    client.apply_definition(definitions[id], if_revision=differences.revision)
            if not as_json:
                display.differences(id, differences)
    if as_json:
        print_json({"changed": different, "unchanged": len(found) - len(different)})
    else:
        verb = "would change" if dry_run else "changed"
        typer.echo(f"{len(different):,} {verb}, {len(found) - len(different):,} unchanged.")


def _compare(client: Client, definition: dict[str, Any]) -> Differences:
    with _naming(definition["id"]):
        return client.compare_definition(definition)


@contextmanager
def _naming(id: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise PolyarmError(f"{id!r}: {error}") from None
