"""Requests made with a public key, and the receipt that they get."""

from dataclasses import dataclass
from typing import ClassVar

from polyarm.schemas.decisions import RankRequest, RewardRequest, SelectRequest


class PublicSelect(SelectRequest):
    is_public: ClassVar[bool] = True


class PublicRank(RankRequest):
    is_public: ClassVar[bool] = True


class PublicReward(RewardRequest):
    is_public: ClassVar[bool] = True


@dataclass(slots=True)
class PublicReceipt:
    """What a public key gets for a reward: no statistics, and no total, which may hold an order's value."""

    decision_id: str
    arm: str
    duplicate: bool
