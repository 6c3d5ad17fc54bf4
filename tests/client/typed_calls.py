"""Calls that mypy must accept or refuse. `make lint` checks them, and fails on an unused `type: ignore`."""

from typing import assert_type

from polyarm import AsyncClient, Client


def with_the_blocking_client(client: Client) -> None:
    made = client.create_experiment("cta", arms=["red"], description=None, reward={"cap": 1}, seed=1)
    assert_type(made.keep_seconds, float | None)
    assert_type(made.reward.window_seconds, float)
    client.update_experiment(experiment="cta", pinned_arm=None, if_pinned="red")
    client.reward_later("cta", 1, key="ann", metric="errors")
    assert_type(client.flush(), bool)

    client.create_experiment("cta", ["red"], keep_secs=60)  # type: ignore[call-arg]
    client.create_experiment("cta", ["red"], keep_seconds="60")  # type: ignore[arg-type]
    client.update_experiment("cta", seed=1)  # type: ignore[call-arg]
    client.update_experiment("cta", public=None)  # type: ignore[arg-type]


async def with_the_asyncio_client(client: AsyncClient) -> None:
    made = await client.create_experiment("cta", ["red"], public=None, exist_ok=True)
    assert_type(made.public, bool)
    assert_type(client.reward_later("cta", 1, key="ann"), None)
    assert_type(await client.flush(timeout=1), bool)

    await client.create_experiment("cta", ["red"], keep_secs=60)  # type: ignore[call-arg]
    await client.update_experiment("cta", keep_seconds="60")  # type: ignore[arg-type]
