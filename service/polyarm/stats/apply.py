"""The one way to count.

Selects, rewards, metrics, closing windows, exclusions, rebuilds and the simulator all count by `apply`.
"""

from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.arrays import Array
from polyarm.stats.contribution import Contribution
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import Sums


def apply[V: (float, Array)](
    old: Contribution[V] | None,
    new: Contribution[V] | None,
    stats: ArmStats[V] | None,
    sums: Sums[V] | None,
    rules: CountingRules,
    mean_delay: V,
) -> None:
    """Replace what a decision used to add by what it adds now, in its arm's statistics and its cell's sums.

    With no `old` the decision is counted for the first time. With no `new` it is taken out, as by an
    exclusion. A metric and a removed arm have no `stats`, and a simulation too short to be analysed has no
    `sums`.
    """
    if stats is not None:
        stats.update(old, new, rules, mean_delay)
    if sums is not None:
        if old is not None:
            sums.add(old, -1, rules.default)
        if new is not None:
            sums.add(new, +1, rules.default)
