"""Stories: the events that make a scenario realistic, such as sales, pins and returning visitors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class ArmHours(NamedTuple):
    """An arm and a span of hours, such as the time for which it is pinned."""

    arm: int
    hours: range


def flat(hour: float) -> float:
    """A baseline that never changes."""
    return 1.0


def season(factor: float, first: int = 48, last: int = 96) -> Callable[[float], float]:
    """A baseline that multiplies all rates by `factor`, from the hour `first` until the hour `last`."""
    return lambda hour: factor if first <= hour < last else 1.0


@dataclass(frozen=True)
class Story:
    """What happens during a realistic run, apart from the policy's choices. By default, nothing does."""

    baseline: Callable[[float], float] = flat  # given the hour, a factor on every arm's rate
    joins: Mapping[int, int] = field(default_factory=dict)  # the last arms, each with the hour it is added
    pins: tuple[ArmHours, ...] = ()
    inactive: tuple[ArmHours, ...] = ()  # switched off by an edit
    sold_out: tuple[ArmHours, ...] = ()  # left out of each select's `eligible`
    in_stock: float = 1.0  # the chance that an arm is eligible for a visit
    members: float = 0.0  # the share of visitors who are members; only they are eligible for the last arm
    member_factor: float = 5.0  # a factor on every arm's rate for a member
    returning: float = 0.0  # the share of visits that are by earlier visitors, who have keys
    logins: float = 0.0  # the share of visits that begin under an anonymous key
    orders: bool = False  # each success is an event that is sent by key, so a visitor can have many
    late_files: bool = False  # each batch's rewards are loaded just after the next batch
    device_factor: float = 1.0  # a factor on the rate of arm 0 on desktop, arm 1 on android and arm 2 on ios
    sends_context: bool = False

    @property
    def has_keys(self) -> bool:
        """Whether selects send a visitor's key."""
        return bool(self.returning or self.logins or self.orders)


def arms_in(spans: tuple[ArmHours, ...], hour: float) -> list[int]:
    """The arms whose spans include this hour."""
    return [span.arm for span in spans if int(hour) in span.hours]
