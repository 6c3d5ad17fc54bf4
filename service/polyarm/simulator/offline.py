"""The service's own statistics and policies, run in process on a simulated clock, many runs at once."""

from bisect import bisect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from polyarm.schemas.experiments import Definition, rules_of
from polyarm.simulator.agenda import Agenda
from polyarm.simulator.aggregates import SimulatedAggregates, period_starts
from polyarm.simulator.results import SimulationResult
from polyarm.simulator.scenarios import Scenario
from polyarm.simulator.world import World, worlds
from polyarm.stats.analysis import UPDATES_BEFORE_FIRST_ANALYSIS
from polyarm.stats.arrays import Array, Index, ratio
from polyarm.stats.contribution import Contribution
from polyarm.stats.draw import draw
from polyarm.stats.evidence import Evidence
from polyarm.stats.gain import gain_weight

# Runs go in groups, so that memory is bounded however many there are.
ARMS_AT_ONCE = 20_000
SUMS_AT_ONCE = 500_000
DECISIONS_AT_ONCE = 1_000_000


class Experiments:
    """One experiment for each of a world's runs, whose outcomes are all known before the next batch."""

    def __init__(self, definition: Definition, world: World) -> None:
        self.policy, self.rules = definition.policy, rules_of(definition.policy, definition.reward)
        self.world, scenario = world, world.scenario
        self._starts = (
            period_starts(scenario.arms, scenario.batches()) if is_analysed(scenario, definition) else []
        )
        self.aggregates = SimulatedAggregates(
            self.policy, self.rules, world.runs, scenario.arms, len(self._starts)
        )
        self.period = 0

    @property
    def now(self) -> float:
        return self.world.done / self.world.scenario.traffic.rate

    @property
    def period_ends(self) -> Array:
        decisions = [*self._starts[1 : self.period + 1], self.world.done]
        return np.array([done / self.world.scenario.traffic.rate for done in decisions])

    def step(self, decisions: int) -> None:
        """Make a batch of decisions in every run, and report their outcomes."""
        now, self.period = self.now, bisect(self._starts, self.world.done) - 1
        probabilities = self.policy.probabilities(self.evidence(now))
        slots = self.world.slots(self.choose(probabilities, decisions))
        self.report(now, slots, self.world.play(slots), probabilities.T.ravel())
        if self._starts:
            self.aggregates.analyse_due(self.period_ends)

    def evidence(self, now: float) -> Evidence:
        return self.aggregates.evidence(now)

    def choose(self, probabilities: Array, decisions: int) -> Index:
        """Draw arms, with the axes (decision, run)."""
        random, (runs, arms) = self.world.random, probabilities.shape
        if decisions == 1:
            return draw(probabilities, random.random((decisions, runs)))
        times = random.multinomial(decisions, probabilities)
        return np.tile(np.arange(arms), runs).repeat(times.ravel()).reshape(runs, decisions).T

    def report(self, now: float, slots: Index, rewards: Array, probabilities: Array) -> None:
        """Count a batch's decisions with their rewards. `probabilities` has that of every slot."""

        def count(slots: Index, mean: Array, times: Array | float = 1, spread: Array | float = 0.0) -> None:
            settled = self._drawn(
                np.array(now), probabilities[slots], reward=mean, credit=mean, count=times, spread=spread
            )
            self.aggregates.apply(slots, self.period, None, settled)

        if len(slots) == 1 or self.rules.step_size:  # under a step size, rewards count one by one
            for step in range(len(slots)):
                count(slots[step], rewards[step])
            return
        slots, rewards = slots.ravel(), rewards.ravel()
        times = np.bincount(slots) * 1.0
        mean = ratio(np.bincount(slots, rewards) * 1.0, times)
        spread = np.bincount(slots, (rewards - mean[slots]) ** 2) * 1.0
        chosen = times.nonzero()[0]
        count(chosen, mean[chosen], times[chosen], spread[chosen])

    def _drawn(self, decided_at: Array, probability: Array, **outcome: Any) -> Contribution[Array]:
        """The contribution of decisions, with the weights that follow from their draws' probabilities."""
        gain = gain_weight(probability, self.world.scenario.arms)
        return Contribution(decided_at, draw_weight=1 / probability, gain_weight=gain, **outcome)


class _Events(NamedTuple):
    """Things that are to happen to decisions: rewards that arrive, or windows that close."""

    due_at: Array
    slot: Array
    period: Array
    decided_at: Array
    probability: Array
    value: Array  # the reward, or how many windows close


class WaitingExperiments(Experiments):
    """Experiments whose outcomes come late or never, and whose windows close as the service's do."""

    def __init__(self, definition: Definition, world: World) -> None:
        super().__init__(definition, world)
        self._traffic = world.scenario.traffic
        self._closings, self._timely, self._late = (Agenda(rows=len(_Events._fields)) for _ in range(3))

    def delays(self, slots: Index, rewards: Array) -> Array:
        """How long each outcome takes to be reported. One that never is takes for ever."""
        reported = rewards != 0 if self._traffic.only_successes else np.full(rewards.shape, True)
        delays = np.full(rewards.shape, np.inf)
        delays[reported] = self.world.random.exponential(self._traffic.delay, reported.sum())
        return delays

    def report(self, now: float, slots: Index, rewards: Array, probabilities: Array) -> None:
        def events(due_at: Array | float, slots: Index, value: Array) -> Array:
            return np.array(np.broadcast_arrays(due_at, slots, self.period, now, probabilities[slots], value))

        chosen, times = _tally(slots)
        self.aggregates.apply(
            chosen, self.period, None, self._pending(np.array(now), probabilities[chosen], times)
        )

        delays, end = self.delays(slots, rewards), self.world.scenario.steps / self._traffic.rate
        is_timely, is_heard = delays <= self.rules.window, now + delays < end
        for agenda, which in (self._timely, is_heard & is_timely), (self._late, is_heard & ~is_timely):
            agenda.add(events(now + delays[which], slots[which], rewards[which]))
        if now + self.rules.window < end:
            self._closings.add(events(now + self.rules.window, *_tally(slots[~is_timely])))
        self._catch_up()

    def _catch_up(self) -> None:
        for events in _in_turns(self._closings.take_due(self.now)):
            pending = self._pending(events.decided_at, events.probability, events.value)
            self._apply(events, pending, self._closed(events, events.value))
        for events in _in_turns(self._timely.take_due(self.now)):
            self._apply(events, self._pending(events.decided_at, events.probability), self._rewarded(events))
        for events in _in_turns(self._late.take_due(self.now)):
            self._apply(events, self._closed(events), self._rewarded(events))

    def _apply(self, events: _Events, old: Contribution[Array], new: Contribution[Array]) -> None:
        self.aggregates.apply(events.slot.astype(np.int64), events.period.astype(np.int64), old, new)

    def _pending(
        self, decided_at: Array, probability: Array, count: Array | float = 1
    ) -> Contribution[Array]:
        return self._drawn(decided_at, probability, pending=True, awaited=True, count=count)

    def _closed(self, events: _Events, count: Array | float = 1) -> Contribution[Array]:
        default = self.rules.default
        return self._drawn(events.decided_at, events.probability, reward=default, credit=default, count=count)

    def _rewarded(self, events: _Events) -> Contribution[Array]:
        log_delay = np.log1p(events.due_at - events.decided_at)
        reward = events.value
        return self._drawn(
            events.decided_at, events.probability, reward=reward, credit=reward, log_delay=log_delay
        )


def is_analysed(scenario: Scenario, definition: Definition) -> bool:
    """Whether the service would ever analyse such an experiment."""
    policy = definition.policy
    has_use = policy.follow_changes or not policy.counting.get("step_size")
    return policy.seeks_verdict or (has_use and 2 * scenario.steps > UPDATES_BEFORE_FIRST_ANALYSIS)


def _tally(slots: Index) -> tuple[Index, Array]:
    """The distinct slots, and how often each occurs."""
    times = np.bincount(slots.ravel())
    distinct = times.nonzero()[0]
    return distinct, times[distinct] * 1.0


def _in_turns(table: Array) -> Iterator[_Events]:
    """Split events into turns that hold no slot twice, keeping each slot's events in their order."""
    if not table.size:
        return
    slots = _Events(*table).slot
    by_slot = slots.argsort(kind="stable")
    sorted_slots = slots[by_slot]
    turn = np.arange(len(slots)) - sorted_slots.searchsorted(sorted_slots)
    by_turn = table.take(by_slot[turn.argsort()], axis=1)
    for events in np.split(by_turn, np.bincount(turn).cumsum()[:-1], axis=1):
        yield _Events(*events)


def run_offline(
    scenario: Scenario,
    definition: Definition,
    seed: int,
    on_progress: Callable[[int], None] = lambda decisions: None,
    experiments: type[Experiments] | None = None,
) -> SimulationResult:
    """Simulate one policy. A subclass given as `experiments` can change how outcomes are treated."""
    experiments = experiments or (WaitingExperiments if scenario.traffic.waits else Experiments)
    # The groups must not depend on the policy, or policies would not meet the same arms.
    most_arms = min(ARMS_AT_ONCE, SUMS_AT_ONCE / len(period_starts(scenario.arms, scenario.batches())))
    most_runs = max(int(min(most_arms / scenario.arms, DECISIONS_AT_ONCE / _most_held(scenario))), 1)
    scores = []
    for world in worlds(scenario, most_runs, seed):
        group = experiments(definition, world)
        for decisions in scenario.batches():
            group.step(decisions)
            on_progress(decisions * world.runs)
        scores.append(world.score)
    return SimulationResult.of(scores)


def _most_held(scenario: Scenario) -> float:
    """About how many decisions and future events one run keeps in memory."""
    traffic, batch = scenario.traffic, max(scenario.batches())
    rewards = min(traffic.rate * traffic.delay, scenario.steps)
    closings = min(traffic.rate * traffic.window, scenario.steps) * min(scenario.arms / batch, 1)
    return batch + (rewards + closings) * traffic.waits
