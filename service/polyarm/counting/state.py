"""An experiment in memory."""

import logging
from collections.abc import Iterable, Sequence
from operator import attrgetter
from struct import Struct
from typing import Literal

import numpy as np
from pydantic import BaseModel

from polyarm.clock import SECOND
from polyarm.counting.aggregates import Aggregates
from polyarm.counting.contribution import metric_contribution_of
from polyarm.counting.exclusions import STORED_RULES, Excluded, Sweep
from polyarm.counting.metrics import STORED_SERIES, Series
from polyarm.counting.offer import Offer
from polyarm.errors import ApiError
from polyarm.outages import log_now_and_then
from polyarm.schemas.experiments import Definition, History, rules_of
from polyarm.stats import analysis
from polyarm.stats.arm_stats import ArmStats, new_stats
from polyarm.stats.arrays import Index
from polyarm.stats.contribution import Contribution
from polyarm.stats.drift import DriftAdjustment
from polyarm.stats.rules import CountingRules
from polyarm.storage import statements
from polyarm.storage.rows import ArmRow, DecisionRow
from polyarm.storage.session import Session

# Packing an arm's statistics into bytes takes a fraction of the time that NumPy needs to assign a row.
_PACKED_ARM = Struct(f"{len(ArmStats.__slots__)}d")
_adjustment_values = attrgetter(*DriftAdjustment.__slots__)
_NO_HISTORY = History(n=0, q=0)
_NO_ADJUSTMENT = DriftAdjustment(0.0, 0.0, 0.0, 0.0)


class StoredAnalysis(BaseModel):
    """The result of an experiment's latest analysis, by arm."""

    as_of: float  # in seconds
    adjustments: dict[int, DriftAdjustment[float]]
    beaten: set[int]
    floors: dict[int, float] = {}


class ChangePoint(BaseModel):
    """A change that was found in an arm's rewards."""

    since: int  # the time from which the arm is known to have been as it is now
    found_at: int
    found_after: int  # the number of the last decision by then
    before: float  # the arm's mean reward
    # Its rewards from `since` until the change was found. They take the place of all that it had learned.
    after: float
    weight: float
    variance: float

    @property
    def is_fall(self) -> bool:
        return self.after < self.before


class RebuildProgress(BaseModel):
    generation: int  # the one that is being built
    through: int | None = None  # the last decision that it has counted; None until it has the checkpoint
    live_is_wrong: bool  # whether the generation in use is unfit to report on meanwhile
    keeps_order: bool = True  # whether, under a step size, the live q is still to be trusted


class Incidents(BaseModel, frozen=True):
    """What notices have told of, and what is not over yet. It keeps one incident from being told twice."""

    winner: int | None = None
    winner_does_harm: bool = False
    changes_told: dict[int, int] = {}  # by arm, when the latest that has been told was found
    changes_dropped_at: dict[int, int] = {}  # by arm; see `excluding._drop_change_points`
    rewards_stopped: bool = False
    rewards_late: bool = False
    # What the report said at the last review, and at which revision. Unlike `winner`, it can be withdrawn.
    verdict: Literal["winner", "personalised"] | None = None
    reviewed_revision: int | None = None  # not 0, which is the revision of an experiment from 0.1.0
    # These are by metric; see jobs/guard.py.
    crossed_by_pin: dict[str, int] = {}  # the pinned arm
    crossed_by_all: frozenset[str] = frozenset()
    crossed_in_hindsight: frozenset[str] = frozenset()  # if late values revealed the latest crossing
    judged_since: dict[str, int] = {}  # when it was last found that not all arms cross any more


_NO_INCIDENTS = Incidents()


class ExperimentState:
    """A copy of what is stored about an experiment, good while the stored version is `row.version`.

    An arm goes by its number, which never changes. In arrays it has a column, which does.
    """

    def __init__(self, stored: statements.StoredExperiment, definition: Definition) -> None:
        self.row = row = stored.row
        self.saved_row = statements.experiment_values(row)  # to tell whether the row has changed
        self.created_at = stored.created_at
        self.ended_at = stored.ended_at
        self.revision = stored.revision
        self.retention = stored.retention
        self.arms = stored.arms
        self.next_arm = stored.next_arm
        self.period_offers = set(map(int, row.period_offers.split()))
        self.analysis = StoredAnalysis.model_validate_json(stored.analysis) if stored.analysis else None
        self.rebuild = RebuildProgress.model_validate_json(row.rebuild) if row.rebuild else None
        self.series = STORED_SERIES.validate_json(stored.series) if stored.series else []
        self.exclusions = STORED_RULES.validate_json(stored.exclusions) if stored.exclusions else []
        self.excluded = Excluded.model_validate_json(row.excluded) if row.excluded else None
        self.incidents = (
            Incidents.model_validate_json(stored.incidents) if stored.incidents else _NO_INCIDENTS
        )

        rules = rules_of(definition.policy, definition.reward)
        self.live = Aggregates(row.generation, stored.stats[row.generation], rules)
        self.next_generation: Aggregates | None = None  # while a rebuild is building it
        if self.rebuild:
            self.next_generation = Aggregates(
                self.rebuild.generation, stored.stats[self.rebuild.generation], rules
            )
        self.define(definition)

    def define(self, definition: Definition) -> None:
        """Work out all that follows from the definition, the arms and the analysis, when any has changed."""
        self.definition = definition
        self.rules = rules_of(definition.policy, definition.reward)
        self.window = round(self.rules.window * SECOND)
        metrics = definition.metrics
        self.metric_rules = {name: settings.rules(self.rules.window) for name, settings in metrics.items()}
        self.has_guardrails = any(settings.guardrail for settings in metrics.values())
        self.seeks_verdict = definition.policy.seeks_verdict
        self.change_points = {
            number: ChangePoint.model_validate_json(arm.change)
            for number, arm in self.arms.items()
            if arm.change
        }
        for aggregates in filter(None, (self.live, self.next_generation)):
            self.complete(aggregates)
        self.learn_delay()

        self.numbers = {arm.name: number for number, arm in self.arms.items()}
        self.columns = {number: column for column, number in enumerate(self.arms)}
        self.has_payloads = any(arm.has_payload for arm in self.arms.values())
        self.active = tuple(number for number, arm in self.arms.items() if arm.active)
        # The arms, and the offer, of a select without `eligible`.
        pinned = definition.pinned_arm
        self.candidates = self.active if pinned is None else (self.number_of(pinned),)
        self.usual_offer = self.offer_of(self.candidates, pinned=pinned is not None)

        limits = [1.0 if arm.max_share is None else arm.max_share for arm in self.arms.values()]
        self.max_shares = np.array(limits) if min(limits) < 1 else None

        # Experiments with the same shape differ only in their statistics, so their arrays can be stacked.
        columns = [self.columns[arm] for arm in self.candidates]
        policy = definition.policy.model_dump_json()
        own_limits = None if self.max_shares is None else self.row.serial  # they are applied to one at a time
        self.shape = repr((policy, self.rules, len(self.arms), columns, bool(self.analysis), own_limits))
        self.packed_stats = bytearray(len(self.arms) * _PACKED_ARM.size)
        self.pack_stats(self.arms)
        if found := self.analysis:
            rows = []
            for arm in self.arms:
                adjustment = found.adjustments.get(arm, _NO_ADJUSTMENT)
                rows.append(
                    (
                        found.as_of,
                        *_adjustment_values(adjustment),
                        arm in found.beaten,
                        found.floors.get(arm, 0),
                    )
                )
            self.packed_analysis = np.array(rows).T

    def pack_stats(self, arms: Iterable[int]) -> None:
        """Copy these arms' live statistics into the bytes that probabilities are computed from."""
        stats = self.live.stats
        for arm in arms:
            place = self.columns[arm] * _PACKED_ARM.size
            _PACKED_ARM.pack_into(self.packed_stats, place, *statements.stats_values(stats[arm]))

    def complete(self, aggregates: Aggregates) -> None:
        """Give a generation the arms and the change points that it does not have yet."""
        for number, arm in self.arms.items():
            if number not in aggregates.stats:
                aggregates.stats[number] = starting_stats(arm, self.rules)
        for number, change in self.change_points.items():
            stats, found_at = aggregates.stats[number], change.found_at / SECOND
            if stats.learns_since < found_at and not self.rules.step_size:  # a step size forgets by itself
                stats.restart(found_at, change.weight, min(change.after, self.rules.cap), change.variance)
                aggregates.changed_arms.add(number)

    def learn_delay(self) -> None:
        """Work out how long rewards take to come. That is due again once they have grown by a hundredth."""
        self.live.find_delay(self.rules)
        self.delay_is_due_at = self.row.rewarded + self.row.rewarded // 100 + 1

    def rules_for(self, metric: str | None) -> CountingRules:
        """The rules of a metric, or with None those of the reward."""
        return self.rules if metric is None else self.metric_rules[metric]

    def series_of(self, metric: str, *, guarding: bool = False) -> Series:
        return next(each for each in self.series if each.metric == metric and bool(each.guards) == guarding)

    def judged_from(self, metric: str, arm: int) -> int:
        """The time from which a guardrail judges an arm's decisions, or 0 if it judges them all."""
        return max(self.arms[arm].switched_at or 0, self.incidents.judged_since.get(metric, 0))

    def is_judged(self, decision: DecisionRow) -> bool:
        """Whether every guardrail would see the values that this decision gets from now on."""
        return not self.has_guardrails or all(
            decision.number > series.after
            and decision.decided_at >= self.judged_from(series.metric, decision.arm)
            for series in self.series
            if series.guards
        )

    def contribution_to(self, series: Series, decision: DecisionRow) -> Contribution[float] | None:
        is_open = decision.number > self.row.closed_through
        return metric_contribution_of(decision, series, self.metric_rules[series.metric], is_open=is_open)

    def offer_of(self, arms: tuple[int, ...], *, pinned: bool = False) -> Offer:
        if pinned:
            return Offer.pinned(arms[0])
        # The one arm of a new experiment counts as drawn, so that its rewards have a value in the report.
        has_had_other_arms = self.next_arm > 1
        return Offer.only(arms[0]) if len(arms) == 1 and has_had_other_arms else Offer.drawn_among(arms)

    def columns_of(self, arms: Sequence[int]) -> Index:
        return np.fromiter(map(self.columns.__getitem__, arms), np.int64, len(arms))

    def number_of(self, name: str) -> int:
        if name not in self.numbers:
            raise ApiError("unknown_arm", f"The experiment {self.row.id!r} has no arm named {name!r}.")
        return self.numbers[name]

    def analysis_gap(self, *, in_use: bool) -> int:
        """How many updates there should be from one analysis to the next."""
        return analysis.next_gap(self.row.updates - self.row.updates_at_shift, len(self.arms), in_use=in_use)

    @property
    def names(self) -> list[str]:
        return [arm.name for arm in self.arms.values()]

    @property
    def logged(self) -> range:
        """The numbers of the decisions that are in the log."""
        return range(self.retention.trimmed + 1, self.row.decisions + 1)

    @property
    def counted_decisions(self) -> int:
        return self.row.decisions - (self.excluded.total if self.excluded else 0)

    @property
    def sweep(self) -> Sweep | None:
        return self.excluded.sweep if self.excluded else None

    @property
    def is_unfit_to_report(self) -> bool:
        """Whether the live statistics are known to be wrong, until a rebuild or a sweep has ended."""
        return self.sweep is not None or (self.rebuild is not None and self.rebuild.live_is_wrong)


def history_of(arm: ArmRow) -> History:
    return History.model_validate_json(arm.history) if arm.history else _NO_HISTORY


def starting_stats(arm: ArmRow, rules: CountingRules) -> ArmStats[float]:
    history = history_of(arm)
    return new_stats(rules, arm.added_at / SECOND, history.n, history.q, history.std or 0.0)


def find_state(session: Session, id: str) -> ExperimentState:
    """Read one experiment, without locking it."""
    for _, serial, _ in statements.find_experiments(session, statements.FIND, [id]):
        [stored] = statements.load_experiments(session, [serial])
        if isinstance(state := state_of(stored), ApiError):
            raise state
        return state
    raise no_such_experiment(id)


def state_of(stored: statements.StoredExperiment) -> ExperimentState | ApiError:
    """A refusal is returned and not raised, so that the experiments loaded with this one go on."""
    try:
        return ExperimentState(stored, Definition.model_validate_json(stored.definition))
    except (ValueError, ApiError) as error:
        return unreadable(stored.row.id, error)


def unreadable(id: str | None, cause: Exception) -> ApiError:
    log_now_and_then(logging.ERROR, f"The experiment {id!r} cannot be read", cause)
    return ApiError(
        "unavailable",
        f"This replica cannot read the experiment {id!r}, which a newer version of Polyarm may have written. "
        "Nothing changed; see the service's log.",
    )


def no_such_metric(state: ExperimentState, name: str) -> ApiError:
    detail = f"metric: the experiment {state.row.id!r} has no metric named {name!r}; add it to its metrics."
    return ApiError("invalid_request", detail)


def no_such_experiment(id: str) -> ApiError:
    return ApiError(
        "experiment_not_found", f"There is no experiment {id[:200]!r}; POST /experiments creates one."
    )
