"""How an experiment's metrics are counted: as further series of sums beside the reward's.

A metric's own series is credited and weighted as the reward is, so that it compares the arms as fairly. A
guardrail has a second one, with the values that each arm got when it was shown, since that is where harm is
done.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Literal

from pydantic import TypeAdapter

from polyarm.schemas.measures import MetricSettings
from polyarm.storage.rows import REWARD_METRIC


@dataclass(frozen=True, slots=True)
class Series:
    metric: str
    guards: Literal["max", "min"] | None  # the side of its guardrail, or None for the metric's own series
    number: int  # under which its sums are stored
    after: int  # it counts the decisions after this one


STORED_SERIES = TypeAdapter(list[Series])


def series_for(metrics: Mapping[str, MetricSettings], existing: list[Series], decisions: int) -> list[Series]:
    """The series that these metrics need. Those that do not exist yet start with the next decision."""
    kept = {(series.metric, series.guards): series for series in existing}
    taken = {series.number for series in existing}
    free_numbers = (number for number in count(REWARD_METRIC + 1) if number not in taken)
    needed = []
    for name, settings in metrics.items():
        for side in (None, settings.guardrail.side) if settings.guardrail else (None,):
            needed.append(kept.get((name, side)) or Series(name, side, next(free_numbers), decisions))
    return needed
