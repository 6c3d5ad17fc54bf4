"""Stored rows as objects, whose fields `statements` checks against their table's columns."""

from dataclasses import dataclass

from polyarm.schemas.replies import Outcome

TOKEN_BITS = 52


@dataclass(slots=True)
class ExperimentRow:
    serial: int  # never reused, unlike the id
    id: str | None  # None once deleted, until the rest is purged
    version: int = 0  # drawn afresh by every write, so that a restored database cannot match a cache
    decisions: int = 0
    last_event_at: int = 0
    period: int = 0  # a period is named by the time of its first decision
    period_end: int = 0  # the number of the last decision that fits in it
    closed_through: int = 0  # no decision up to this number is pending
    closes_at: int | None = None  # when the window of the one after that ends
    rewards: int = 0
    total_delay: float = 0.0  # seconds from decision to first reward, summed over `rewards`
    changes: int = 0  # decisions and rewards since the arms on offer last changed
    analyse_after: int = 0  # how many of those make an analysis due
    edition: int = 0  # of the statistics and sums in use; a recount builds the next
    period_choices: str = ""  # the sets of choices that the period has had
    analyse_at: int | None = None
    recount: str | None = None  # its progress, as JSON
    divergence: float = 0.0  # of its draws from an even split, summed; see stats/gain.py
    feed: int | None = None  # how many changes to decisions it has numbered; None while nobody follows them
    fitted: int | None = None  # stamps the context model in use; 0 if none is, and None if none is called for

    @property
    def activity(self) -> int:
        """It differs after any traffic, and after a window has closed."""
        return self.decisions + self.changes + self.closed_through


@dataclass(slots=True)
class Life:
    """What ending and retention have done to an experiment."""

    ended_at: int | None = None
    trimmed: int = 0  # the decisions up to this number have left the log, for the checkpoint
    erased: int = 0  # and up to this one, the disk
    erased_change: int = 0  # the latest `change` of those


@dataclass(slots=True)
class ArmRow:
    name: str
    active: bool
    history: str | None
    has_payload: bool
    added_at: int


@dataclass(slots=True)
class DecisionRow:
    experiment: int
    number: int
    token: int
    decided_at: int
    period: int
    arm: int
    probability: float | None
    eligible: str | None  # a JSON list of arms, or None when every active arm was
    key: str | None
    given_at: int | None  # when its key was last moved to it
    outcome: Outcome = "pending"
    reward: float | None = None
    rewarded_at: int | None = None
    choices: int | None = None  # see engine/choices.py; None until a recount has seen a row of format 0001
    events: str | None = None  # a JSON object of the rewards by name, unless there is only the unnamed one
    credits_to: str | None = None  # a JSON list of the visitor's other decisions that its rewards count for
    credit: str | None = None  # like `events`, with those that came from the visitor's other decisions
    position: int | None = None  # in a ranked list, from 1
    change: int | None = None  # the number in the feed of its latest change

    @property
    def id(self) -> str:
        """The token keeps one experiment's ids from matching another's."""
        return f"{self.number}-{self.token:013x}"


def number_in(decision_id: str) -> int:
    """The number that a decision id starts with, or 0, which no decision has."""
    digits = decision_id[:18].partition("-")[0]
    return int(digits) if digits.isdecimal() else 0
