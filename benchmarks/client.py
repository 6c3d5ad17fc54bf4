"""The Python client beside bare httpx: python -m benchmarks.client

Both make the same calls, a select and then its reward, to one throwaway service. They take turns in short
rounds, so that whatever else the machine does falls on both alike. It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import sys
import time
from statistics import median

import httpx

from polyarm import AsyncClient, Client
from polyarm.cli.private_service import private_service

EXPERIMENT = "bench"
SELECT, REWARD = f"/experiments/{EXPERIMENT}/select", f"/experiments/{EXPERIMENT}/reward"
FEW_TASKS, MANY_TASKS = 10, 200
TARGET = 0.8
TIMEOUT = 60


def blocking_rates(url: str, pairs: int) -> tuple[float, float]:
    with Client(url, select_timeout=TIMEOUT) as ours, httpx.Client(base_url=url, trust_env=False) as bare:

        def with_ours() -> None:
            ours.reward(EXPERIMENT, 1, decision_id=ours.select(EXPERIMENT).decision_id)

        def with_bare() -> None:
            decision_id = bare.post(SELECT).raise_for_status().json()["decision_id"]
            bare.post(REWARD, json={"decision_id": decision_id, "reward": 1}).raise_for_status().json()

        def rate(pair) -> float:
            began = time.perf_counter()
            for _ in range(pairs):
                pair()
            return 2 * pairs / (time.perf_counter() - began)

        return rate(with_ours), rate(with_bare)


async def async_rates(url: str, pairs: int, tasks: int) -> tuple[float, float]:
    async with (
        AsyncClient(url, timeout=TIMEOUT, select_timeout=TIMEOUT) as ours,
        httpx.AsyncClient(base_url=url, timeout=TIMEOUT, trust_env=False) as bare,
    ):

        async def with_ours() -> None:
            await ours.reward(EXPERIMENT, 1, decision_id=(await ours.select(EXPERIMENT)).decision_id)

        async def with_bare() -> None:
            decision_id = (await bare.post(SELECT)).raise_for_status().json()["decision_id"]
            (
                await bare.post(REWARD, json={"decision_id": decision_id, "reward": 1})
            ).raise_for_status().json()

        async def rate(pair) -> float:
            todo = iter(range(pairs))

            async def work() -> None:
                for _ in todo:
                    await pair()

            began = time.perf_counter()
            await asyncio.gather(*(work() for _ in range(tasks)))
            return 2 * pairs / (time.perf_counter() - began)

        return await rate(with_ours), await rate(with_bare)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--pairs", type=int, default=400, help="of select and reward, for each side of a round"
    )
    options = parser.parse_args()

    rounds = []
    with private_service() as url, Client(url) as client:
        client.create_experiment(EXPERIMENT, [f"arm-{number}" for number in range(10)])
        for _ in range(options.rounds):
            rates = {"blocking": blocking_rates(url, options.pairs)}
            for tasks in (1, FEW_TASKS, MANY_TASKS):
                rates[f"async x{tasks}"] = asyncio.run(async_rates(url, options.pairs, tasks))
            rounds.append(rates)
        counted = sum(arm.n for arm in client.get_experiment(EXPERIMENT).arms)
    if counted != (sent := 2 * options.pairs * sum(map(len, rounds))):
        sys.exit(f"{sent:,} rewards were acknowledged, but {counted:,} counted")

    print(f"{'calls per second':<18}{'Polyarm':>9}{'httpx':>9}{'ratio':>8}")
    ratios = []
    for row in rounds[0]:
        ours, bare = zip(*(rates[row] for rates in rounds), strict=True)
        ratios.append(median(a / b for a, b in zip(ours, bare, strict=True)))
        print(f"{row:<18}{median(ours):>9,.0f}{median(bare):>9,.0f}{ratios[-1]:>8.2f}")
    ratios.append(
        median(rates[f"async x{MANY_TASKS}"][0] / rates[f"async x{FEW_TASKS}"][0] for rates in rounds)
    )
    print(f"Polyarm with {MANY_TASKS} tasks against {FEW_TASKS}: {ratios[-1]:.2f}")
    if min(ratios) < TARGET:
        sys.exit(f"a ratio is below {TARGET}")


if __name__ == "__main__":
    main()
