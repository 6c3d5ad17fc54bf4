"""The service's replies. The Python client returns these same types.

Those that every select and reward makes have no slots, since orjson writes them three times as fast without.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from polyarm.schemas.settings_types import ExperimentDefinition

Role = Literal["admin", "app", "read", "public"]
Outcome = Literal["pending", "rewarded", "defaulted", "expired"]
NoticeKind = Literal[
    "winner", "ended", "arm_changed", "arm_stopped", "arm_resumed", "rewards_stopped", "rewards_late"
]
Status = Literal[
    "over_limit",
    "ended",
    "pinned",
    "no_rewards",
    "arm_stopped",
    "winner",
    "late_rewards",
    "personalised",
    "no_traffic",
    "learning",
]
ListState = Literal["running", "pinned", "needs_attention"]  # what a list can be narrowed to


@dataclass(slots=True)
class Problem:
    """A failure, as RFC 9457 describes it."""

    status: int
    title: str
    detail: str
    code: str


@dataclass
class Decision:
    """The arm to show. `decision_id` and `probability` are None only in a client's fallback."""

    decision_id: str | None
    arm: str
    payload: Any
    probability: float | None
    repeated: bool


@dataclass
class PinnedDecision(Decision):
    """A decision made while an arm is pinned. OpenFeature needs to know, and a probability cannot tell."""


@dataclass
class RankedDecision(Decision):
    """One arm of a ranked list."""

    position: int  # from 1


@dataclass(slots=True)
class Ranking:
    decisions: list[RankedDecision]


@dataclass(slots=True)
class PreviewArm:
    name: str
    estimate: float
    probability: float


@dataclass(slots=True)
class Preview:
    """Each arm's estimate and probability for a select that is not made."""

    arms: list[PreviewArm]


@dataclass
class Receipt:
    """A stored reward, with its arm's statistics just after it."""

    decision_id: str
    arm: str
    n: int
    q: float
    estimate: float
    duplicate: bool
    total: float  # the sum of the decision's events: its reward, or its value of the metric that was sent


@dataclass(slots=True)
class Failure:
    """An item of a batch that was refused."""

    error: Problem


@dataclass(slots=True)
class Decisions:
    results: list[Decision | Failure]


@dataclass(slots=True)
class Rankings:
    results: list[Ranking | Failure]


@dataclass(slots=True)
class Receipts:
    results: list[Receipt | Failure]


@dataclass(slots=True)
class ArmHistory:
    """The earlier results that an arm started from: `n` rewards with mean `q`."""

    n: int
    q: float
    std: float | None


@dataclass(slots=True)
class Arm:
    """An arm and its statistics. `estimate` is the value that the policy acts on, and the one to show."""

    name: str
    payload: Any
    features: dict[str, Any] | None
    active: bool
    history: ArmHistory | None
    n: int
    q: float
    selections: int
    pending: int
    estimate: float
    probability: float
    id: int  # never used again in its experiment, unlike a name
    max_share: float | None
    stopped_by: str | None  # the metric whose guardrail has deactivated it
    rewards: int  # how many of its decisions have been sent a reward


@dataclass(slots=True)
class Experiment(ExperimentDefinition):
    """An experiment's settings, and its arms with their current statistics."""

    arms: list[Arm]
    created_at: datetime
    ended_at: datetime | None
    expected_reward: float | None  # the next select's, over the arms that have a result
    revision: int  # how many edits there have been, counting the creation
    status: str  # a Status; a later service may have more
    ranked: bool  # whether it has ever served a ranked list of several arms


@dataclass(slots=True)
class Difference:
    """A setting, or a field of an arm, that a definition would change."""

    arm: str | None
    setting: str | None  # None for a whole arm that would be added
    before: Any
    after: Any


@dataclass(slots=True)
class Differences:
    """What a definition would change. `revision` is 0 if the experiment would be created."""

    revision: int
    changes: list[Difference]


@dataclass(slots=True)
class ExperimentPage:
    """Experiments, newest first. Pass `next` as `after` for the following page."""

    experiments: list[Experiment]
    next: str | None


@dataclass(slots=True)
class LoggedDecision:
    """A row of the log: a decision, and what became of it."""

    decision_id: str
    key: str | None
    arm: str
    probability: float | None
    eligible: list[str] | None
    decided_at: datetime
    outcome: Outcome
    reward: float | None
    rewarded_at: datetime | None
    events: dict[str, float] | None  # rewards by event name, "" if unnamed; None if no event has a name
    context: dict[str, Any] | None
    position: int | None  # in a ranked list
    arm_id: int  # tells a removed arm from a later one with its name
    excluded: bool
    metrics: dict[str, float] | None  # the total of each metric that has been sent; None if none has


@dataclass(slots=True)
class ChangedDecision(LoggedDecision):
    """A row of the change feed. Poll again with the last `cursor` that was stored."""

    cursor: str


@dataclass(slots=True)
class Revision:
    """An edit. `by` names its key, or is "local" without keys, or "polyarm" for the service's own."""

    at: datetime
    by: str
    from_decision: int  # the number of the first decision that it applies to, counting from 1
    change: dict[str, Any]


@dataclass(slots=True)
class RevisionPage:
    """Revisions, newest first. Pass `next` as `after` for the following page."""

    revisions: list[Revision]
    next: str | None


@dataclass(slots=True)
class CheckpointArm:
    name: str
    n: int
    q: float
    selections: int


@dataclass(slots=True)
class Checkpoint:
    """The totals of the arms' history and the first `decisions` decisions, which have left the log.

    Adding the log to them gives the arms' current statistics.
    """

    decisions: int
    arms: list[CheckpointArm]
    in_log: int = 0  # how many decisions the log has, with those that are excluded or of removed arms
    excluded: int = 0  # how many decisions exclusions cover, in the log or gone from it


@dataclass(slots=True)
class ReportArm:
    """An arm's value and its interval. Each is null while unknown."""

    name: str
    value: float | None
    low: float | None
    high: float | None


@dataclass(slots=True)
class MetricReport:
    arms: list[ReportArm]
    beats_winner: str | None = (
        None  # an arm that is proved better than the experiment's winner on this metric
    )


@dataclass(slots=True)
class Gain:
    """The extra reward earned against the arm `versus`, or against an even split if that is None."""

    versus: str | None
    total: float
    low: float
    high: float
    relative: float | None  # as a share of what the alternative would have earned
    until: datetime | None = None  # if it cannot be told for later decisions, the last one that it covers
    first_position_only: bool = False  # whether there are ranked lists, whose lower positions it leaves out


@dataclass(slots=True)
class TotalGain:
    """The gain of several experiments together. Its figures are null while unknown."""

    versus: str | None
    total: float | None
    low: float | None
    high: float | None
    relative: float | None
    experiments: int
    left_out: int = 0  # how many of them have an unknown gain, and are not in the total


@dataclass(slots=True)
class GainOfKind:
    """The total gain of the experiments whose rewards run from `min` to `max`. Null is unbounded."""

    min: float | None
    max: float | None
    gain: TotalGain


@dataclass(slots=True)
class Gains:
    """A total for each kind of reward. The kind with the most experiments comes first."""

    kinds: list[GainOfKind]


@dataclass(slots=True)
class ContextField:
    name: str
    importance: float  # the reward that a decision would lose if it were chosen without this field


@dataclass(slots=True)
class Segment:
    """A group of visitors, and the arm that is best for them."""

    when: str  # who belongs to it, in plain words
    share: float  # its share of all visitors
    best: str


@dataclass(slots=True)
class UnusedField:
    """A field that is sent, but that nothing can be learned from."""

    name: str
    reason: str


@dataclass(slots=True)
class KnownField:
    """A field that the model can read. Of a `presence` field, it reads only whether it is sent."""

    name: str
    kind: Literal["category", "number", "list", "presence"]
    values: list[str]  # those that at least five visitors share, as text, commonest first


@dataclass(slots=True)
class ContextFindings:
    """Which fields matter, and which arm is best for whom. The most important come first."""

    fields: list[ContextField]
    segments: list[Segment]
    unused: list[UnusedField] = field(default_factory=list)
    known: list[KnownField] = field(default_factory=list)


@dataclass(slots=True)
class ChangedArm:
    """A change that was found in one arm's rewards, and that the other arms did not share."""

    name: str
    since: datetime  # the arm is judged by its decisions from then on
    found_at: datetime
    before: float  # its mean reward
    after: float


@dataclass(slots=True)
class Report:
    """An experiment's verdict, with each arm's value and interval."""

    winner: str | None
    summary: str
    arms: list[ReportArm]
    leader: str | None = None
    risk: float | None = None  # the most that shipping the leader could cost per decision
    gain: Gain | None = None
    context: ContextFindings | None = None
    changes: list[ChangedArm] = field(default_factory=list)  # the newest first
    metrics: dict[str, MetricReport] = field(default_factory=dict)
    decisions_needed: int | None = None  # roughly, for a verdict, if the present gap is real
    seconds_needed: float | None = None  # how long those take at the recent rate
    # Two parts of the summary, for a page to show apart: what was found, and how long a verdict takes.
    findings: str = ""
    outlook: str = ""
    lists: int | None = None  # how many ranked lists there have been, with a select as a list of one


@dataclass(slots=True)
class Group:
    """The decisions whose contexts have one value of a field, or one range of its numbers."""

    value: Any  # None where the field is missing, or where none was asked for
    decisions: int
    winner: str | None
    arms: list[ReportArm]
    is_rest: bool = False  # whether it holds all the values that have no group of their own


@dataclass(slots=True)
class Breakdown:
    groups: list[Group]
    note: str | None  # says so if only a part of the decisions could be read


@dataclass(slots=True)
class Exclusion:
    """Decisions that count in no figure. In a dry run it has no `id`."""

    id: int | None
    reason: str
    keys: list[str] | None
    context: dict[str, Any] | None
    since: datetime | None
    until: datetime | None
    decisions: int  # how many it covers, or while the log is being worked through, how many so far
    recounting: bool  # whether that work is under way
    note: str | None  # says so if some decisions are out of its reach


@dataclass(slots=True)
class Exclusions:
    exclusions: list[Exclusion]


@dataclass(slots=True)
class Notice:
    """Something that a person should hear about."""

    id: int
    at: datetime
    experiment: str
    kind: str  # a NoticeKind; a later service may have more
    arm: str | None
    text: str


@dataclass(slots=True)
class NoticePage:
    """Notices, newest first. Pass `next` as `after` for the following page."""

    notices: list[Notice]
    next: str | None


@dataclass(slots=True)
class PeriodArm:
    """An arm's traffic in one period. `value` is its mean reward, with pending decisions as the default."""

    name: str
    selections: int
    pending: int
    value: float | None
    count: int  # how many decisions `value` is the mean of
    id: int | None  # None in the one entry that a merged period has for all of its removed arms
    removed: bool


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
    """How many decisions lost one of the visitor's keys."""

    decisions: int


@dataclass(slots=True)
class Aliased:
    """How many decisions the visitor has, under all of its keys."""

    decisions: int


@dataclass(slots=True)
class Aliases:
    results: list[Aliased | Failure]


@dataclass(slots=True)
class Access:
    """What the caller's key may do."""

    role: Role


@dataclass(slots=True)
class Health:
    status: Literal["ok"]
