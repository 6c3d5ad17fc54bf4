"""Sending a file's rewards in batches. Each names its decision, so a second run counts nothing twice."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from polyarm.cli.reward_sums import Reward
from polyarm.client import Client
from polyarm.errors import ApiError
from polyarm.schemas.replies import Failure, Receipt

# These are not the row's fault, so they stop the whole load.
FATAL_ERROR_CODES = "experiment_not_found", "unavailable", "internal_error"


@dataclass(frozen=True, slots=True, order=True)
class Refusal:
    """A row that was not counted, and why."""

    line: int
    code: str
    detail: str


@dataclass
class RewardLoader:
    """Sends rewards, and counts what became of their rows."""

    client: Client
    experiment: str
    shared: Mapping[str, object]
    on_refusal: Callable[[Refusal], None]
    counted: int = 0
    duplicates: int = 0
    refused: int = 0
    blank: int = 0  # lines of an order that have no amount
    sums: int = 0  # rewards that were made of several rows

    @property
    def rows(self) -> int:
        return self.counted + self.duplicates + self.refused + self.blank

    def summary(self) -> str:
        return f"{self.counted:,} counted, {self.duplicates:,} already counted, {self.refused:,} refused."

    def send(self, batch: Sequence[Reward]) -> None:
        items = [self._item(reward) for reward in batch if reward.lines]
        results = iter(self.client.reward_batch(items) if items else [])
        refusals = []
        for reward in batch:
            self.blank += reward.blank_lines
            refusals += [Refusal(line, "invalid_row", problem) for line, problem in reward.problems]
            if reward.lines:
                refusals += self._count(reward, next(results))
        self.refused += len(refusals)
        for refusal in sorted(refusals):
            self.on_refusal(refusal)

    def _item(self, reward: Reward) -> dict[str, Any]:
        target = json.loads(reward.target) | {"experiment": self.experiment, "replace": reward.replaces}
        item = {**target, **self.shared, "reward": reward.value}
        return item | {"once": True} if "metric" in item else item

    def _count(self, reward: Reward, result: Receipt | Failure) -> list[Refusal]:
        """Count a reward's rows, or return a refusal for each."""
        if isinstance(result, Failure):
            code, detail = result.error.code, result.error.detail
            if code in FATAL_ERROR_CODES:
                raise ApiError(code, detail)
            if code == "reward_conflict":
                detail = _conflict(reward, detail)
            return [Refusal(line, code, detail) for line in reward.lines + reward.repeated_lines]
        self.duplicates += len(reward.repeated_lines)
        self.sums += len(reward.lines) > 1
        if result.duplicate:
            self.duplicates += len(reward.lines)
        else:
            self.counted += len(reward.lines)
        return []


def _conflict(reward: Reward, detail: str) -> str:
    """Reword a conflict. The service advises replacing, which loses money if the file has only a part."""
    what_it_holds = detail.partition(";")[0]
    return (
        f"{what_it_holds}, from before this load, and the file gives {reward.value:.15g}. A refund or "
        "another order needs an event of its own. Only if the file has the whole new value, give --replace."
    )
