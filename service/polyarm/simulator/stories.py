"""What makes traffic real: seasons, operators who change things, and visitors with habits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class ArmHours(NamedTuple):
    """Something that holds for one arm over a span of hours."""

    arm: int
    hours: range


def flat(hour: float) -> float:
    return 1.0


def season(factor: float, first: int = 48, last: int = 96) -> Callable[[float], float]:
    return lambda hour: factor if first <= hour < last else 1.0


@dataclass(frozen=True)
class Story:
    baseline: Callable[[float], float] = flat  # multiplies every arm's rate, by the hour
    joins: Mapping[int, int] = field(default_factory=dict)  # the hour at which each of the last arms is added
    pins: tuple[ArmHours, ...] = ()
    inactive: tuple[ArmHours, ...] = ()
    sold_out: tuple[ArmHours, ...] = ()
    in_stock: float = 1.0  # the chance that an arm is eligible for a visit
    members: float = 0.0  # the share of visitors who alone may get the last arm
    member_factor: float = 5.0
    returning: float = 0.0  # the share of visits that are by earlier visitors, who have keys
    logins: float = 0.0  # the share of visits that begin under an anonymous key
    orders: bool = False  # each success is an event that is sent by key, so a visitor can have many
    late_files: bool = False  # each batch's rewards are loaded just after the next batch
    device_factor: float = 1.0  # multiplies the rate of each of the first three arms on a device of its own
    sends_context: bool = False

    @property
    def has_keys(self) -> bool:
        return bool(self.returning or self.logins or self.orders)


def arms_in(spells: tuple[ArmHours, ...], hour: float) -> list[int]:
    return [spell.arm for spell in spells if int(hour) in spell.hours]
