"""What the arms earned before their experiment."""

from typing import NamedTuple

from polyarm.stats.arrays import Array


class Histories(NamedTuple):
    """For each arm, the weight that its earlier rewards still have, and their mean."""

    weight: Array
    mean: Array
