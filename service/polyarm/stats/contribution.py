"""How a decision enters its arm's statistics and its period's sums, and how its outcome does.

The service, a recount and the simulator all count through these two functions.
"""

from typing import TypeAlias

from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.arrays import V
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import PeriodSums

# Where a decision stands: whether it is pending, its reward in the log, whether its arm still waits to learn
# from it, and the reward that the arm is credited with. The halves differ under a cap, and for a visitor who
# came back and had to be shown another arm.
Standing: TypeAlias = tuple[bool, V | float | None, bool, V | float | None]

PENDING = (True, None, True, None)
UNCOUNTED = (False, None, False, None)


def rewarded(reward: V | float) -> Standing[V]:
    """The standing of a settled decision whose arm is credited with just its reward."""
    return False, reward, False, reward


def enter(
    stats: ArmStats[V],
    sums: PeriodSums[V],
    rules: CountingRules,
    now: V,
    mean_delay: V,
    count: V | float = 1,
    waits: bool = True,
) -> None:
    """Count decisions that are made at `now`. Unless it `waits`, the arm will learn nothing from them."""
    stats.selections += count
    stats.pending += count
    stats.add_waiting(rules, now, mean_delay, count if waits else 0)
    sums.selections += count
    sums.pending += count


def settle(
    stats: ArmStats[V],
    sums: PeriodSums[V],
    rules: CountingRules,
    decided_at: V,
    weight: V | float,
    before: Standing[V],
    after: Standing[V],
    count: V | float = 1,
    spread: V | float = 0.0,
) -> None:
    """Move decisions from one standing to another. `weight` is 1 over the probability of their draw.

    Several that get their first reward together give its mean, and their squared deviations as `spread`.
    """
    was_pending, old_reward, was_waiting, old_credit = before
    pending, reward, waiting, credit = after
    if was_pending and not pending:
        stats.pending -= count
        sums.pending -= count
    if was_waiting and not waiting:
        stats.remove_waiting(rules, decided_at, count)

    if reward is not None:
        if old_reward is None:
            stats.add_reward(rules, reward, count)
            sums.n += count
            sums.total += count * reward
        else:
            stats.replace_reward(old_reward, reward)
            sums.total += reward - old_reward
    if credit is not None:
        if old_credit is None:
            stats.add_credit(rules, decided_at, credit, count, spread)
            sums.add_credit(credit, weight, count, spread)
        else:
            stats.replace_credit(rules, decided_at, old_credit, credit)
            sums.replace_credit(old_credit, credit, weight)
