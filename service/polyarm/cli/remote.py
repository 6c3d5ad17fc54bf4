"""What the commands that call a running service have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
lazy from pydantic_core import to_json

from polyarm.errors import UnreachableError
lazy from polyarm.cli import display
lazy from polyarm.client import Client
lazy from polyarm.schemas.replies import Experiment

FIND_SERVICE_SECONDS = 2
COMMAND_SECONDS = 60

Id = Annotated[str, typer.Argument(help="The experiment's id")]
ArmName = Annotated[str, typer.Argument(help="The arm's name")]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="http://127.0.0.1:8000 by default [POLYARM_URL]")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, as the API gives it")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would be done")]
IfRevision = Annotated[
    int | None, typer.Option(metavar="NUMBER", help="Refuse if the experiment has had another edit since")
]
Search = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Only experiments whose id or description has this")
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="Such as 2030-01-31, or 2030-01-31T09:00+01:00")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Only decisions that were made before this")]


@contextmanager
def connect(url: str | None) -> Iterator[Client]:
    """Yield a client, once the service has answered a health check.

    The key comes from POLYARM_API_KEY alone, since an option would show in `ps` and in shell history.
    """
    with Client(url, timeout=COMMAND_SECONDS, select_timeout=COMMAND_SECONDS) as client:
        # A command may take long, but a wrong address should not take long to notice.
        try:
            client.check_health(timeout=FIND_SERVICE_SECONDS)
        except UnreachableError as error:
            raise UnreachableError(f"{error}; start it with `polyarm serve`, or give --url") from error
        yield client


def print_json(value: object) -> None:
    typer.echo(to_json(value, indent=2, ensure_ascii=True))


def print_reply[T](reply: T, for_people: Callable[[T], None], as_json: bool) -> None:
    (print_json if as_json else for_people)(reply)


def print_experiment(experiment: Experiment, as_json: bool) -> None:
    print_reply(experiment, display.experiment, as_json)
