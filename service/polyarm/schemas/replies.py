"""What the service answers with. The client returns these same types."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

Role = Literal["admin", "app", "read"]
Outcome = Literal["pending", "rewarded", "defaulted", "expired"]


@dataclass(slots=True)
class Problem:
    """A failure, as RFC 9457 describes it."""

    status: int
    title: str
    detail: str
    code: str


@dataclass(slots=True)
class Decision:
    """The arm to show. `decision_id` and `probability` are None only in a client's fallback."""

    decision_id: str | None
    arm: str
    payload: Any
    probability: float | None
    repeated: bool


@dataclass(slots=True)
class Receipt:
    """A stored reward, with its arm's statistics just after it."""

    decision_id: str
    arm: str
    n: int
    q: float
    estimate: float
    duplicate: bool
    total: float  # the decision's reward, which is the sum of its events


@dataclass(slots=True)
class Failure:
    """An item of a batch that was refused."""

    error: Problem


@dataclass(slots=True)
class Decisions:
    results: list[Decision | Failure]


@dataclass(slots=True)
class Receipts:
    results: list[Receipt | Failure]


@dataclass(slots=True)
class ArmHistory:
    n: int
    q: float
    std: float | None


@dataclass(slots=True)
class Arm:
    """An arm and its statistics. `estimate` is the value that the policy acts on, and the one to show."""

    name: str
    payload: Any
    active: bool
    history: ArmHistory | None
    n: int
    q: float
    selections: int
    pending: int
    estimate: float
    probability: float


@dataclass(slots=True)
class RewardDefinition:
    min: float | None
    max: float | None
    default: float | None
    window_seconds: float
    cap: float | None


@dataclass(slots=True)
class Experiment:
    id: str
    description: str
    arms: list[Arm]
    policy: dict[str, Any]
    reward: RewardDefinition
    pinned_arm: str | None
    seed: int | None
    created_at: datetime


@dataclass(slots=True)
class ExperimentPage:
    """Experiments, newest first. Pass `next` as `after` for the following page."""

    experiments: list[Experiment]
    next: str | None


@dataclass(slots=True)
class LoggedDecision:
    decision_id: str
    key: str | None
    arm: str
    probability: float | None
    eligible: list[str] | None
    decided_at: datetime
    outcome: Outcome
    reward: float | None
    rewarded_at: datetime | None
    events: dict[str, float] | None  # by name, with "" for the unnamed one; None if no event has a name


@dataclass(slots=True)
class ReportArm:
    """An arm's value and its interval. Each is null while unknown."""

    name: str
    value: float | None
    low: float | None
    high: float | None


@dataclass(slots=True)
class Report:
    winner: str | None
    summary: str
    arms: list[ReportArm]


@dataclass(slots=True)
class PeriodArm:
    """An arm's traffic in one period. `value` is its mean reward, with pending decisions as the default."""

    name: str
    selections: int
    pending: int
    value: float | None


@dataclass(slots=True)
class Period:
    start: datetime
    end: datetime
    arms: list[PeriodArm]


@dataclass(slots=True)
class Timeline:
    periods: list[Period]


@dataclass(slots=True)
class Forgotten:
    decisions: int


@dataclass(slots=True)
class Aliased:
    decisions: int  # that the visitor has, under all of its keys


@dataclass(slots=True)
class Aliases:
    results: list[Aliased | Failure]


@dataclass(slots=True)
class Access:
    role: Role


@dataclass(slots=True)
class Health:
    status: Literal["ok"]
