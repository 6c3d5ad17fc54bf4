"""Stored rows as objects. `statements` checks their fields against their tables' columns."""

from dataclasses import dataclass

from polyarm.schemas.replies import Outcome

TOKEN_BITS = 52
REWARD_METRIC = 0  # the number that the reward has among the sums; the others are in counting/metrics.py

type CellKey = tuple[int, int, int, int]  # of a row of sums: its metric, period, offer and arm


@dataclass(slots=True)
class ExperimentRow:
    """What changes with an experiment's traffic. Every write locks this row."""

    serial: int  # never reused, unlike the id
    id: str | None  # None once deleted, until the rest is purged
    version: int = 0  # drawn afresh by every write, so that a restored database cannot match a cache
    decisions: int = 0  # how many there have been, which is also the number of the latest
    rewarded: int = 0  # how many of them have had a reward
    updates: int = 0  # how often one has been made, rewarded, credited or closed
    last_event_at: int = 0
    closed_through: int = 0  # no decision up to this number is pending

    # The open period; see counting/open_period.py.
    period: int = 0  # when it started, which is also its name
    period_full_at: int = 0  # the number of the last decision that fits in it
    period_offers: str = ""  # the codes of its sets of arms, with spaces between them
    last_decided_at: int = 0
    usual_gap: int = 0  # between two decisions, lately
    alarm_at: int = 0  # when an arm's rewards last seemed to fall; see stats/watch.py
    decisions_at_alarm: int = 0

    # `updates` at the last shift: something that outdates an analysis, such as a new arm, a pin or an alarm.
    updates_at_shift: int = 0
    analyse_after: int = 0  # the value of `updates` at which an analysis is due
    generation: int = 0  # of the live aggregates
    rebuild: str | None = None  # the progress of one that is under way, as JSON
    feed: int | None = None  # how many changes the change feed has numbered; None while nobody follows it
    uses_context: bool = False  # whether a context or an arm's features have ever been sent
    model_stamp: int | None = None  # identifies the context model that serves, if one does
    late_rewards: int = 0  # how many first rewards came after their window
    excluded: str | None = None  # what its exclusions cover, as JSON; None if it has never had one
    ranked: bool = False  # whether it has ever served a ranked list of several arms


@dataclass(slots=True)
class Retention:
    """How far retention has come. See jobs/retain.py."""

    trimmed: int = 0  # the decisions up to this number have left the log, for the checkpoint
    erased: int = 0  # and those up to this number have left the disk
    erased_feed_position: int = 0  # the latest place in the change feed that an erased decision had


@dataclass(slots=True)
class ArmRow:
    name: str
    active: bool
    history: str | None
    has_payload: bool
    added_at: int
    change: str | None = None  # the latest that was found in its rewards, as JSON
    max_share: float | None = None
    stopped_by: str | None = None  # the metric whose guardrail has deactivated it
    switched_at: int | None = None  # when it was last activated or deactivated


@dataclass(slots=True)
class PeriodRow:
    started_at: int  # the time of its first decision
    ended_at: int  # and of its last
    merged: bool = False
    dropped_offers: str | None = None  # a JSON list of the offers' codes that merging had no room for


@dataclass(slots=True)
class DecisionRow:
    """A row of the log."""

    experiment: int
    token: int  # the random part of its id
    arm: int
    probability: float | None  # None for a reward that had no select
    divergence: float | None = None  # of an even split from its draw; see stats/gain.py
    eligible: str | None = None  # a JSON list of arms, or None when every active arm was
    key: str | None = None
    predicted: float | None = None  # the reward that a context model expected, if one made the draw
    position: int | None = None  # in a ranked list, from 1

    # `UnitOfWork.add_decision` sets these.
    number: int = 0
    decided_at: int = 0
    period: int = 0
    offer: int = 0  # its code; see counting/offer.py
    given_at: int | None = None  # when its visitor was last given it

    outcome: Outcome = "pending"
    reward: float | None = None
    events: str | None = None  # a JSON object of the rewards by name, unless there is only the unnamed one
    rewarded_at: int | None = None
    first_rewarded_at: int | None = None  # only if it has been rewarded again since
    credits_to: str | None = None  # a JSON list of the visitor's other decisions that its rewards count for
    credited_events: str | None = None  # like `events`, with those from the visitor's other decisions
    feed_position: int | None = None  # the place in the change feed of its latest change
    metrics: str | None = None  # a JSON object with the events of each metric that has been sent
    credited_metrics: str | None = None  # likewise, for those that have events from other decisions too
    excluded_by: str | None = None  # the ids of the exclusions that cover it, with spaces between them

    @property
    def id(self) -> str:
        """The token keeps an id from being guessed, or from matching another experiment's."""
        return f"{self.number}-{self.token:013x}"


def number_in(decision_id: str) -> int:
    """The number that a decision id starts with, or 0, which no decision has."""
    digits = decision_id[:18].partition("-")[0]
    return int(digits) if digits.isdecimal() else 0
