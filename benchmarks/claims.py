"""Whether the report and an ending claim only what is so, in random worlds played to the real engine.

Run as `python -m benchmarks.claims PART`.
"""

import asyncio
import heapq
from contextlib import asynccontextmanager

import numpy as np

from benchmarks.simulated import at_most, print_heading, print_row
from benchmarks.unattended import PACES, POLICIES, run_parts
from polyarm.clock import SECOND
from polyarm.schemas.decisions import RewardRequest, SelectRequest, Visit
from polyarm.schemas.experiments import ExperimentChange, NewExperiment
from polyarm.simulator.realistic import ID, START, private_engine, send

BATCH = 300


class Site:
    """One experiment and its visitors, whose clicks alone are reported, after a delay."""

    def __init__(self, seed):
        self.random, (self.each_hour, self.delay) = np.random.default_rng(seed), PACES[seed % 2]
        self.seed, self.seconds, self.unsent = seed, 0.0, []

    @asynccontextmanager
    async def running(self, arms, policy):
        """The window is ten mean delays, so that the faster site too has verdicts within a run."""
        async with private_engine(lambda: START + round(self.seconds * SECOND), self.seed) as self.engine:
            reward = {"window_seconds": 10 * self.delay}
            await self.engine.create_experiment(
                NewExperiment(id=ID, arms=list(range(arms)), policy=policy, reward=reward)
            )
            yield self.engine

    async def serve(self, rates, contexts=(None,) * BATCH):
        """Serve a batch, and return the rates of the arms shown. `rates` has the axes (visitor, arm)."""
        decisions = await send(self.engine, [SelectRequest(context=context) for context in contexts])
        shown = rates[np.arange(BATCH), [int(decision.arm) for decision in decisions]]
        for at in np.flatnonzero(self.random.random(BATCH) < shown):
            due_at = self.seconds + self.random.exponential(self.delay)
            heapq.heappush(self.unsent, (due_at, decisions[at].decision_id))
        next_batch_at, due = self.seconds + 3600 * BATCH / self.each_hour, []
        while self.unsent and self.unsent[0][0] < next_batch_at:
            due.append(RewardRequest(reward=1, decision_id=heapq.heappop(self.unsent)[1]))
        await send(self.engine, due)
        self.seconds = next_batch_at
        await self.engine.scheduler.catch_up()
        return shown


async def split_visitors(policy, seed):
    """Members prefer arm 1, but arm 0 is better for all. Returns whether a winner or a change was false."""
    site = Site(seed)
    members, keen, others = site.random.uniform([0.1, 0.15, 0.06], [0.3, 0.3, 0.1])
    loss = others * site.random.uniform(0.4, 0.7)
    gain = site.random.uniform(0.4, 0.9) * loss * (1 - members) / members
    rates, reports = np.array([[others, others - loss], [keen, keen + gain]]), []
    async with site.running(2, policy) as engine:
        for _ in range(50):
            is_member = site.random.random(BATCH) < members
            await site.serve(rates[is_member * 1], [{"member": each} for each in is_member.tolist()])
            reports.append(await engine.read_report(ID))
    return any(report.winner == "1" for report in reports), bool(reports[-1].changes)


async def ending(policy, seed):
    """The true rates of the arm that an ending pins, of the one that was served most, and of the best."""
    site = Site(seed)
    arms = round(2 * 50 ** site.random.random())
    rates = site.random.uniform(0.03, 0.065, arms)
    async with site.running(arms, policy) as engine:
        for _ in range(40):
            await site.serve(np.tile(rates, (BATCH, 1)))
        favourite = np.argmax([arm.probability for arm in (await engine.preview(ID, Visit())).arms])
        await engine.change_experiment(ID, ExperimentChange(end={"after_decisions": 1}))
        await engine.scheduler.catch_up()
        [revision] = (await engine.list_revisions(ID, None, 1)).revisions
    return rates[int(revision.change["pinned_arm"])], rates[favourite], rates.max()


async def lasting_gain(policy, seed):
    """Whether there was a verdict, a gain was ever missing after it, and an interval ever missed."""
    site, truth, is_decided, was_missing, has_missed = Site(seed), 0.0, False, False, False
    rates = site.random.uniform(0.1, 0.2) * np.append(
        1, site.random.uniform(0.3, 0.6, site.random.integers(1, 5))
    )
    async with site.running(len(rates), policy) as engine:
        for _ in range(120):
            truth += (await site.serve(np.tile(rates, (BATCH, 1))) - rates.mean()).sum()
            report = await engine.read_report(ID)
            is_decided |= report.winner is not None
            was_missing |= is_decided and report.gain is None
            has_missed |= report.gain is not None and not report.gain.low <= truth <= report.gain.high
    return is_decided, was_missing, has_missed


def played(world, policy, seed):
    return asyncio.run(world(policy, seed))


def means_by_policy(over_seeds, world):
    return np.array([np.mean(over_seeds(played, world, policy), axis=0) for policy in POLICIES.values()]).T


def false_winners(over_seeds):
    winners, changes = means_by_policy(over_seeds, split_visitors)
    print_heading("with a context that splits the visitors", *POLICIES)
    print_row("runs with a false winner", *(f"{share:.0%}" for share in winners))
    print_row("runs with a false change", *(f"{share:.0%}" for share in changes))
    return [at_most("false winners", winners.max(), 0.05), at_most("false changes", changes.max(), 0.05)]


def endings(over_seeds):
    pinned, favourite, _ = rows = means_by_policy(over_seeds, ending)
    print_heading("mean true rate", *POLICIES)
    for name, rates in zip(("the arm that is pinned", "the favourite", "the best arm"), rows, strict=True):
        print_row(name, *(f"{rate:.2%}" for rate in rates))
    return [at_most("the favourite ÷ the pinned arm", (favourite / pinned).max(), 1)]


def gains(over_seeds):
    _, missing, missed = row = np.mean(over_seeds(played, lasting_gain, POLICIES["prove"]), axis=0)
    print_heading("runs with a verdict", "without a gain after it", "whose interval ever missed")
    print_row(*(f"{share:.0%}" for share in row))
    return [at_most("runs without a gain", missing, 0), at_most("runs with a miss", missed, 0.06)]


if __name__ == "__main__":
    run_parts({"context": false_winners, "ending": endings, "gain": gains}, __doc__)
