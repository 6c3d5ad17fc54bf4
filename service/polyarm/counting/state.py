"""An experiment in memory."""

import logging
from collections.abc import Iterable
from operator import attrgetter
from struct import Struct

import numpy as np
from pydantic import BaseModel

from polyarm.clock import SECOND
from polyarm.counting import offer as choices
from polyarm.errors import ApiError
from polyarm.outages import log_now_and_then
from polyarm.schemas.experiments import Definition, History, rules_of
from polyarm.stats import analysis
from polyarm.stats.arm_stats import ArmStats, new_stats
from polyarm.stats.drift import Correction
from polyarm.stats.rules import CountingRules
from polyarm.storage import statements
from polyarm.storage.rows import ArmRow

# Packing an arm's statistics takes a fraction of the time that NumPy needs to assign a row.
_TABLE_ROW = Struct(f"{len(ArmStats.__slots__)}d")
_values = attrgetter(*Correction.__slots__)
_NO_HISTORY = History(n=0, q=0)
_NO_CORRECTION = Correction(0.0, 0.0, 0.0, 0.0)


class Analysed(BaseModel):
    """The result of an analysis, as it is stored."""

    as_of: float
    corrections: dict[int, Correction[float]]
    beaten: set[int]


class Recount(BaseModel):
    """How far a recount has come."""

    edition: int
    through: int = 0  # the last decision that it has counted
    # Only for rows of format 0001, which do not say what they were chosen from.
    period: int = 0
    period_choices: str = ""
    last_arm: int = 0


class State:
    """A copy of what is stored about an experiment, good while the stored version is `row.version`.

    Arms go by their numbers, and have a column in arrays.
    """

    def __init__(self, stored: statements.StoredExperiment, definition: Definition) -> None:
        self.row = row = stored.row
        self.created_at = stored.created_at
        self.life = stored.life
        self.next_arm = stored.next_arm
        self.arms = stored.arms
        self.stats = stored.stats[row.edition]
        self.analysed = Analysed.model_validate_json(stored.analysis) if stored.analysis else None
        self.recount = Recount.model_validate_json(row.recount) if row.recount else None
        self.draft = stored.stats[self.recount.edition] if self.recount else {}
        self.define(definition)

    def define(self, definition: Definition) -> None:
        """Work out all that follows from the definition, the arms and the analysis, when any has changed."""
        self.definition = definition
        self.rules = rules_of(definition.policy, definition.reward)
        self.window = round(self.rules.window * SECOND)
        self.mean_delay = self.rules.mean_delay(self.row.total_delay, self.row.rewards)
        self.seeks_verdict = definition.policy.seeks_verdict
        self.numbers = {arm.name: number for number, arm in self.arms.items()}
        self.has_payloads = any(arm.has_payload for arm in self.arms.values())
        self.columns = {number: column for column, number in enumerate(self.arms)}
        self.active = tuple(number for number, arm in self.arms.items() if arm.active)
        pinned = definition.pinned_arm
        self.candidates = self.active if pinned is None else (self.number_of(pinned),)
        self.usual_choices = self.choices_among(self.candidates, pinned=pinned is not None)
        # Experiments of one kind differ only in their statistics, so one call can weigh them all.
        columns = [self.columns[arm] for arm in self.candidates]
        policy = definition.policy.model_dump_json()
        self.kind = repr((policy, self.rules, len(self.arms), columns, bool(self.analysed)))
        self.table = bytearray(len(self.arms) * _TABLE_ROW.size)
        self.refresh(self.arms)
        if analysed := self.analysed:
            rows = (
                (*_values(analysed.corrections.get(arm, _NO_CORRECTION)), arm in analysed.beaten)
                for arm in self.arms
            )
            self.findings = np.array([(analysed.as_of, *row) for row in rows]).T
        if self.recount:
            self.draft |= {
                arm: starting_stats(self.arms[arm], self.rules)
                for arm in self.arms.keys() - self.draft.keys()
            }

    def refresh(self, arms: Iterable[int]) -> None:
        """Copy changed statistics into the table that probabilities are computed from."""
        for arm in arms:
            place = self.columns[arm] * _TABLE_ROW.size
            _TABLE_ROW.pack_into(self.table, place, *statements.stats_values(self.stats[arm]))

    def choices_among(self, arms: tuple[int, ...], *, pinned: bool = False) -> int:
        if pinned:
            return choices.PINNED + arms[0]
        return choices.ALONE + arms[0] if len(arms) == 1 < self.next_arm else choices.of_set(arms)

    @property
    def analysis_is_due(self) -> bool:
        row = self.row
        enough = self.seeks_verdict or row.decisions >= analysis.FEWEST_DECISIONS
        return row.changes >= row.analyse_after and enough and not self.recount

    @property
    def is_worth_analysing(self) -> bool:
        return bool(self.analysed) or 2 * self.row.decisions > analysis.FIRST_WHEN_STEADY

    def analysis_gap(self, *, eventful: bool) -> int:
        return int(analysis.next_gap(self.row.changes, len(self.arms), eventful=eventful))

    def estimate(self, arm: int, now: int) -> float:
        """A tried arm's, without the cost of weighing them all."""
        stats, rules, seconds = self.stats[arm], self.rules, max(now, self.row.last_event_at) / SECOND
        overdue = stats.overdue(rules, seconds, self.mean_delay)
        estimate = stats.average(rules, overdue)
        if self.analysed and (correction := self.analysed.corrections.get(arm)):
            estimate -= correction.bias(stats, rules, overdue, seconds, self.analysed.as_of)
        return self.shown(estimate)

    def shown(self, estimate: float) -> float:
        """A correction can take an estimate out of the range. The policy needs that, but people do not."""
        rules = self.rules
        if self.analysed and estimate != rules.initial_value:
            return rules.low if estimate < rules.low else min(estimate, rules.max_credit)
        return estimate

    def number_of(self, name: str) -> int:
        if name not in self.numbers:
            raise ApiError("unknown_arm", f"The experiment {self.row.id!r} has no arm named {name!r}.")
        return self.numbers[name]


def history_of(arm: ArmRow) -> History:
    return History.model_validate_json(arm.history) if arm.history else _NO_HISTORY


def starting_stats(arm: ArmRow, rules: CountingRules) -> ArmStats[float]:
    history = history_of(arm)
    return new_stats(rules, arm.added_at / SECOND, history.n, history.q, history.std or 0.0)


def state_of(stored: statements.StoredExperiment) -> State | ApiError:
    """The refusal is returned, not raised: the experiments that were loaded with it are not at fault."""
    try:
        return State(stored, Definition.model_validate_json(stored.definition))
    except (ValueError, ApiError) as error:
        return unreadable(stored.row.id, error)


def unreadable(id: str | None, cause: Exception) -> ApiError:
    log_now_and_then(logging.ERROR, f"The experiment {id!r} cannot be read", cause)
    return ApiError(
        "unavailable",
        f"This replica cannot read the experiment {id!r}, which a newer version of Polyarm may have written. "
        "Nothing changed; see the service's log.",
    )


def no_such_experiment(id: str) -> ApiError:
    return ApiError(
        "experiment_not_found", f"There is no experiment {id[:200]!r}; POST /experiments creates one."
    )
