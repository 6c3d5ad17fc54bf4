"""An experiment in memory, and the chances of its arms."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from struct import Struct

import numpy as np

from polyarm.bandits.evidence import Array, Evidence, weigh
from polyarm.bandits.stats import ArmStats
from polyarm.engine.clock import SECOND
from polyarm.engine.outages import log_now_and_then
from polyarm.errors import ApiError
from polyarm.schemas.experiments import Definition, rules_of
from polyarm.storage import statements
from polyarm.storage.rows import ArmRow, ExperimentRow

ARMS_WEIGHED_AT_ONCE = 4096

# Packing an arm's statistics takes a fraction of the time that NumPy needs to assign a row.
_TABLE_ROW = Struct(f"{len(ArmStats.__slots__)}d")


class State:
    """A copy of what is stored about an experiment, good while the stored version is `row.version`."""

    def __init__(
        self,
        row: ExperimentRow,
        created_at: int,
        definition: Definition,
        arms: list[ArmRow],
        stats: list[ArmStats],
    ) -> None:
        self.row = row
        self.created_at = created_at
        self.arms = arms
        self.stats = stats
        self.define(definition)

    def define(self, definition: Definition) -> None:
        """Work out all that follows from the definition and the arms. Call it when either changes."""
        self.definition = definition
        self.rules = rules_of(definition.policy, definition.reward)
        self.window = round(self.rules.window * SECOND)
        self.positions = {arm.name: position for position, arm in enumerate(self.arms)}
        self.active = tuple(position for position, arm in enumerate(self.arms) if arm.active)
        pinned = definition.pinned_arm
        self.candidates = self.active if pinned is None else (self.position_of(pinned),)
        # Experiments of one kind differ only in their statistics, so one call can weigh them all.
        self.kind = repr((definition.policy.model_dump_json(), self.rules, len(self.arms), self.candidates))
        self.table = bytearray(len(self.stats) * _TABLE_ROW.size)
        self.refresh(range(len(self.stats)))

    def refresh(self, arms: Iterable[int]) -> None:
        """Copy changed statistics into the table that probabilities are computed from."""
        for arm in arms:
            _TABLE_ROW.pack_into(self.table, arm * _TABLE_ROW.size, *statements.stats_values(self.stats[arm]))

    @property
    def mean_delay(self) -> float:
        mean: float = self.rules.mean_delay(self.row.total_delay, self.row.rewards)
        return mean

    def position_of(self, name: str) -> int:
        if name not in self.positions:
            raise ApiError("unknown_arm", f"The experiment {self.row.id!r} has no arm named {name!r}.")
        return self.positions[name]


def state_of(stored: statements.StoredExperiment) -> State | ApiError:
    """The refusal is returned, not raised: the experiments that were loaded with it are not at fault."""
    try:
        definition = Definition.model_validate_json(stored.definition)
        return State(stored.row, stored.created_at, definition, stored.arms, stored.stats)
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


def by_kind(states: Iterable[State]) -> Iterator[list[State]]:
    kinds = defaultdict(list)
    for state in states:
        kinds[state.kind].append(state)
    for alike in kinds.values():
        size = ARMS_WEIGHED_AT_ONCE // len(alike[0].arms)
        for start in range(0, len(alike), size):
            yield alike[start : start + size]


def evidence_on(alike: list[State], now: int) -> Evidence:
    """The evidence on experiments of one kind, with a row for each."""
    tables = np.frombuffer(b"".join([state.table for state in alike]))
    stats = ArmStats(*tables.reshape(len(alike), len(alike[0].arms), -1).transpose(2, 0, 1).copy())
    times = np.array([(max(now, state.row.last_event_at) / SECOND, state.mean_delay) for state in alike])
    return weigh(stats, alike[0].rules, times[:, :1], times[:, 1:])


def chances(state: State, evidence: Evidence, eligible: Sequence[int]) -> Array:
    """The probability of each eligible arm, for each row of evidence on experiments of this one's kind."""
    if len(eligible) < len(state.arms):
        evidence = evidence.among(list(eligible))
    return state.definition.policy.probabilities(evidence)
