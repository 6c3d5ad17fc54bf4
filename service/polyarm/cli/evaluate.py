"""The `polyarm evaluate` command, which estimates from a log what another policy would have earned."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from polyarm.cli.parsing import parse_json, parse_number_or_null
from polyarm.cli.progress import file_progress, progress_bar
from polyarm.cli.remote import Url, connect, print_json
from polyarm.errors import PolyarmError
from polyarm.files.cells import parse_time
lazy from polyarm.cli import display
lazy from polyarm.evaluation import replay
lazy from polyarm.evaluation.outcomes import Default
lazy from polyarm.evaluation.replay import Logged
lazy from polyarm.evaluation.rules import Rules
lazy from polyarm.fields import ID_PATTERN
lazy from polyarm.files.log import read_log

EXPORT_ENDINGS = ".csv", ".tsv", ".jsonl", ".ndjson"


def evaluate(
    source: Annotated[str, typer.Argument(metavar="ID|FILE", help="An experiment, or its export")],
    always: Annotated[str | None, typer.Option(metavar="ARM", help="Show this arm to everyone")] = None,
    rules: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help='As in [{"when": {"device": "ios"}, "arm": "b"}, {"arm": "a"}]'),
    ] = None,
    since: Annotated[
        datetime | None,
        typer.Option(metavar="TIME", parser=parse_time, help="Such as 2030-01-31T09:00, in UTC"),
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(metavar="TIME", parser=parse_time, help="Only decisions before this")
    ] = None,
    default: Annotated[
        str | None, typer.Option(metavar="NUMBER|null", help="reward.default, if a file does not show it")
    ] = None,
    url: Url = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON")] = False,
) -> None:
    """Say what another policy would have earned per decision."""
    policy = _policy(always, rules)
    given_default = ... if default is None else parse_number_or_null("--default", default)
    with _open_log(source, url) as (decisions, known_default):
        if since or until:
            decisions = _between(decisions, since, until)
        reward_default = known_default if given_default is ... else given_default
        evaluation = replay.evaluate(decisions, policy, default=reward_default)
    if as_json:
        print_json(evaluation)
    else:
        display.evaluation("These rules" if always is None else f"Always showing {always!r}", evaluation)


def _policy(always: str | None, file: Path | None) -> Rules:
    """Build the policy that --always or --rules gives."""
    if (always is None) == (file is None):
        raise PolyarmError("name the policy, with either --always ARM or --rules FILE")
    if file is None:
        return Rules([{"arm": always}])
    try:
        return Rules(parse_json(file.read_bytes()))
    except OSError as error:
        raise PolyarmError(f"{file}: {error.strerror}") from None
    except PolyarmError as error:
        raise PolyarmError(f"{file}: {error}") from None


@contextmanager
def _open_log(source: str, url: str | None) -> Iterator[tuple[Iterable[Logged], Default]]:
    """Yield the decisions of a file or an experiment, and its `reward.default`, which for a file is `...`."""
    could_be_an_id = re.fullmatch(ID_PATTERN, source) and not source.lower().endswith(EXPORT_ENDINGS)
    if not could_be_an_id or Path(source).is_file():
        with file_progress("Evaluating") as opener:
            yield read_log(source, opener), ...
    else:
        with connect(url) as client, progress_bar() as bar:
            experiment = client.get_experiment(source)
            total = sum(arm.selections for arm in experiment.arms)
            decisions = bar.track(client.decisions(source), total, description="Evaluating")
            yield decisions, experiment.reward.default


def _between(decisions: Iterable[Logged], since: datetime | None, until: datetime | None) -> Iterator[Logged]:
    """Yield the decisions from `since` up to, but not including, `until`."""
    for decision in decisions:
        if (time := decision.decided_at) is None:
            raise PolyarmError("--since and --until need each row's decided_at, as an export writes it")
        if (since is None or time >= since) and (until is None or time < until):
            yield decision
