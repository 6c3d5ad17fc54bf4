"""Requests made with a public key, and the receipt that they get."""

from dataclasses import dataclass
from typing import ClassVar

from polyarm.schemas.decisions import RankRequest, RewardRequest, SelectRequest
from polyarm.schemas.ofrep import FlagSelect


class PublicSelect(SelectRequest):
    is_public: ClassVar[bool] = True


class PublicFlagSelect(FlagSelect):
    is_public: ClassVar[bool] = True


class PublicRank(RankRequest):
    is_public: ClassVar[bool] = True


class PublicReward(RewardRequest):
    is_public: ClassVar[bool] = True


@dataclass(slots=True)
class PublicReceipt:
    """A reward's receipt for a public key. It hides the statistics and the total, which may be private."""

    decision_id: str
    arm: str
    duplicate: bool
