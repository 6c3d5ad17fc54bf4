"""`polyarm experiments`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from polyarm import limits
from polyarm.cli.export import export
from polyarm.cli.policy_text import parse_fields, parse_policy
from polyarm.cli.remote import ArmName, AsJson, Id, Url, connect, print_experiment, print_json
from polyarm.errors import PolyarmError

app = typer.Typer(help="Create, change and read the experiments of a running service.", no_args_is_help=True)

Description = Annotated[str | None, typer.Option(metavar="TEXT", help="A note for people")]
Policy = Annotated[
    str | None, typer.Option(metavar="NAME[:FIELDS]", help="Such as med, or epsilon_greedy:epsilon=0.05")
]
Reward = Annotated[
    str | None,
    typer.Option(metavar="FIELDS", help="Any of min=0,max=1,default=0,window_seconds=3600,cap=null"),
]


@app.command("list")
def list_experiments(
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="Only ids that contain this")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the experiments, newest first."""
    from polyarm.cli import display

    with connect(url) as client:
        page = client.list_experiments(search=search, limit=limits.PAGE_ITEMS)
        found = page.experiments
        while page.next:
            page = client.list_experiments(search=search, limit=limits.PAGE_ITEMS, after=page.next)
            found += page.experiments
    if as_json:
        print_json({"experiments": found, "next": None})
    else:
        display.experiments(found)


@app.command()
def show(id: Id, url: Url = None, as_json: AsJson = False) -> None:
    """Show an experiment's settings and its arms' statistics."""
    with connect(url) as client:
        print_experiment(client.get_experiment(id), as_json)


@app.command()
def create(
    id: Id,
    arms: Annotated[list[str] | None, typer.Argument(help="The arms' names")] = None,
    results: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="A CSV of arm, impressions and clicks to start from"),
    ] = None,
    policy: Policy = None,
    reward: Reward = None,
    description: Description = None,
    seed: Annotated[int | None, typer.Option(help="For tests: makes the draws repeatable")] = None,
    exist_ok: Annotated[
        bool, typer.Option("--exist-ok", help="Succeed if it exists with these arms")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create an experiment, as in: create cta red blue"""
    if not (arms or results):
        raise PolyarmError("name the arms after the experiment's id, or give --from FILE")
    new_arms = (_arms_with_history(results) if results else []) + [{"name": name} for name in arms or []]
    settings = _settings(policy, reward, description)
    with connect(url) as client:
        print_experiment(
            client.create_experiment(id, new_arms, seed=seed, exist_ok=exist_ok, **settings), as_json
        )


@app.command()
def update(
    id: Id,
    policy: Policy = None,
    reward: Reward = None,
    description: Description = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Change the policy, the reward or the description."""
    if not (settings := _settings(policy, reward, description)):
        raise PolyarmError("say what to change, with --policy, --reward or --description")
    with connect(url) as client:
        print_experiment(client.update_experiment(id, **settings), as_json)


@app.command()
def pin(id: Id, arm: ArmName, url: Url = None, as_json: AsJson = False) -> None:
    """Serve one arm to everyone."""
    with connect(url) as client:
        print_experiment(client.update_experiment(id, pinned_arm=arm), as_json)


@app.command()
def unpin(id: Id, url: Url = None, as_json: AsJson = False) -> None:
    """Let the policy choose again."""
    with connect(url) as client:
        print_experiment(client.update_experiment(id, pinned_arm=None), as_json)


@app.command()
def report(id: Id, url: Url = None, as_json: AsJson = False) -> None:
    """Say which arm won, or what is still missing."""
    from polyarm.cli import display

    with connect(url) as client:
        (print_json if as_json else display.report)(client.report(id))


app.command()(export)


@app.command()
def delete(
    id: Id,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Delete an experiment and its log, for good."""
    with connect(url) as client:
        if not yes:
            decisions = sum(arm.selections for arm in client.get_experiment(id).arms)
            typer.confirm(
                f"Delete {id} and its {decisions:,} decisions? (--yes skips this)", abort=True, err=True
            )
        client.delete_experiment(id)
    if as_json:
        print_json({"deleted": id})
    else:
        typer.echo(f"Deleted {id}.")


def _settings(policy: str | None, reward: str | None, description: str | None) -> dict[str, Any]:
    settings = {
        "policy": None if policy is None else parse_policy(policy),
        "reward": None if reward is None else parse_fields(reward),
        "description": description,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _arms_with_history(path: Path) -> list[dict[str, Any]]:
    from polyarm.cli.past_results import read_past_results

    return [
        {"name": past.arm, "history": {"n": past.impressions, "q": past.clicks / max(past.impressions, 1)}}
        for past in read_past_results(path)
    ]
