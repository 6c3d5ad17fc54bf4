"""The service's own statistics and policies, run in process on a simulated clock, many runs at once."""

from bisect import bisect
from collections.abc import Callable, Iterator

import numpy as np

from polyarm.schemas.experiments import Definition, rules_of
from polyarm.simulator.agenda import Agenda
from polyarm.simulator.books import Books, period_starts
from polyarm.simulator.results import SimulationResult
from polyarm.simulator.scenarios import Scenario
from polyarm.simulator.world import World, worlds
from polyarm.stats.analysis import FIRST_WHEN_STEADY
from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.arrays import Array, Index, ratio
from polyarm.stats.contribution import PENDING, UNCOUNTED, Standing, enter, rewarded, settle
from polyarm.stats.draw import draw
from polyarm.stats.evidence import Evidence

# Runs go in groups, so that memory is bounded however many there are.
ARMS_AT_ONCE = 20_000
SUMS_AT_ONCE = 500_000
DECISIONS_AT_ONCE = 1_000_000


class Experiments:
    """One experiment for each of a world's runs, whose outcomes are all known before the next batch."""

    def __init__(self, definition: Definition, world: World) -> None:
        self.policy, self.rules = definition.policy, rules_of(definition.policy, definition.reward)
        self.world, scenario = world, world.scenario
        self.mean_delay = self.rules.mean_delay(*np.zeros((2, world.runs, 1)))
        self._analyses = is_analysed(scenario, definition)
        self._starts = period_starts(scenario.arms, scenario.batches()) if self._analyses else [0]
        self.books = Books(
            self.rules, world.runs, scenario.arms, len(self._starts), self.policy.seeks_verdict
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
        cells = self.world.cells(self.choose(probabilities, decisions))
        self.report(now, cells, self.world.play(cells), probabilities.T.ravel())
        if self._analyses:
            self.books.analyse_due(self.period_ends, self.mean_delay)

    def evidence(self, now: float) -> Evidence:
        return self.books.evidence(now, self.mean_delay)

    def choose(self, probabilities: Array, decisions: int) -> Index:
        """Arms, with the axes (decision, run)."""
        random, (runs, arms) = self.world.random, probabilities.shape
        if decisions == 1:
            return draw(probabilities, random.random((decisions, runs)))
        times = random.multinomial(decisions, probabilities)
        return np.tile(np.arange(arms), runs).repeat(times.ravel()).reshape(runs, decisions).T

    def report(self, now: float, cells: Index, rewards: Array, chances: Array) -> None:
        """`chances` has the probability of every cell."""
        self.books.changes += 2 * len(cells)
        if len(cells) == 1 or self.rules.step_size:
            for step in range(len(cells)):
                self._count_at_once(now, cells[step], chances, rewards[step])
            return
        cells, rewards = cells.ravel(), rewards.ravel()
        count = np.bincount(cells) * 1.0
        mean = ratio(np.bincount(cells, rewards) * 1.0, count)
        spread = np.bincount(cells, (rewards - mean[cells]) ** 2) * 1.0
        chosen = count.nonzero()[0]
        self._count_at_once(now, chosen, chances, mean[chosen], count[chosen], spread[chosen])

    def _count_at_once(
        self,
        now: float,
        cells: Index,
        chances: Array,
        mean: Array,
        count: Array | float = 1,
        spread: Array | float = 0.0,
    ) -> None:
        if not (self._analyses or self.rules.half_life):
            self._count_briefly(cells, mean, count, spread)
            return
        moment, weight = np.full(len(cells), now), 1 / chances[cells]
        with self.books.changing(cells, self.period) as (stats, sums):
            enter(stats, sums, self.rules, moment, self.mean_delay[cells % self.world.runs, 0], count)
            settle(stats, sums, self.rules, moment, weight, PENDING, rewarded(mean), count, spread)

    def _count_briefly(self, cells: Index, mean: Array, count: Array | float, spread: Array | float) -> None:
        """The innermost loop of a short simulation. Nothing waits or ages, so it moves only what is read."""
        stats, zero = self.books.stats, np.zeros(1)
        moved = [values.T.ravel() for values in (stats.n, stats.weight, stats.mean, stats.spread)]
        n, weight, average, squares = (values[cells] for values in moved)
        arms = ArmStats(n + count, zero, zero, zero, weight, average, squares, zero, zero, zero, zero, zero)
        arms.add_credit(self.rules, zero, mean, count, spread)
        for values, new in zip(moved, (arms.n, arms.weight, arms.mean, arms.spread), strict=True):
            values[cells] = new


class WaitingExperiments(Experiments):
    """Experiments whose outcomes come late or never, and whose windows close as the service's do."""

    def __init__(self, definition: Definition, world: World) -> None:
        super().__init__(definition, world)
        self._traffic = world.scenario.traffic
        # An event is when it is due, its cell, period, time of decision and weight, and one more number.
        self._closings = Agenda(rows=6)  # how many decisions
        self._timely, self._late = Agenda(rows=6), Agenda(rows=6)  # the reward
        self._total_delay, self._rewards = np.zeros((2, world.runs))

    def delays(self, cells: Index, rewards: Array) -> Array:
        """How long each outcome takes to be reported. One that never is takes for ever."""
        reported = rewards != 0 if self._traffic.only_successes else np.full(rewards.shape, True)
        delays = np.full(rewards.shape, np.inf)
        delays[reported] = self.world.random.exponential(self._traffic.delay, reported.sum())
        return delays

    def report(self, now: float, cells: Index, rewards: Array, chances: Array) -> None:
        def events(due: Array | float, cells: Index, number: Array) -> Array:
            return np.array(np.broadcast_arrays(due, cells, self.period, now, 1 / chances[cells], number))

        self.books.changes += len(cells)
        chosen, count = _tally(cells)
        with self.books.changing(chosen, self.period) as (stats, sums):
            mean_delay = self.mean_delay[chosen % self.world.runs, 0]
            enter(stats, sums, self.rules, np.full(len(chosen), now), mean_delay, count)

        delays, end = self.delays(cells, rewards), self.world.scenario.steps / self._traffic.rate
        timely, heard = delays <= self.rules.window, now + delays < end
        for agenda, which in (self._timely, heard & timely), (self._late, heard & ~timely):
            agenda.add(events(now + delays[which], cells[which], rewards[which]))
        if now + self.rules.window < end:
            self._closings.add(events(now + self.rules.window, *_tally(cells[~timely])))
        self._catch_up()

    def _catch_up(self) -> None:
        closed: Standing[Array] = UNCOUNTED if self.rules.default is None else rewarded(self.rules.default)
        for turn in _in_turns(self._closings.take_due(self.now)):
            self._settle(turn, PENDING, closed, count=turn[-1])
        for agenda, before in (self._timely, PENDING), (self._late, closed):
            for turn in _in_turns(agenda.take_due(self.now)):
                self._learn_delays(turn)
                self._settle(turn, before, rewarded(turn[-1]))

    def _settle(
        self, turn: Array, before: Standing[Array], after: Standing[Array], count: Array | float = 1
    ) -> None:
        (cells, period), (decided_at, weight) = turn[1:3].astype(np.int64), turn[3:5]
        with self.books.changing(cells, period) as (stats, sums):
            settle(stats, sums, self.rules, decided_at, weight, before, after, count)
        if after is not UNCOUNTED:
            np.add.at(self.books.changes, cells % self.world.runs, count)

    def _learn_delays(self, turn: Array) -> None:
        due, cells, _, decided_at, *_ = turn
        runs = cells.astype(np.int64) % self.world.runs
        np.add.at(self._total_delay, runs, np.minimum(due - decided_at, self.rules.window))
        np.add.at(self._rewards, runs, 1.0)
        self.mean_delay = self.rules.mean_delay(self._total_delay, self._rewards)[:, None]


def is_analysed(scenario: Scenario, definition: Definition) -> bool:
    drifts = 2 * scenario.steps > FIRST_WHEN_STEADY and not definition.policy.counting.get("step_size")
    return drifts or definition.policy.seeks_verdict


def _tally(cells: Index) -> tuple[Index, Array]:
    """The distinct cells, and how often each occurs."""
    count = np.bincount(cells.ravel())
    distinct = count.nonzero()[0]
    return distinct, count[distinct] * 1.0


def _in_turns(events: Array) -> Iterator[Array]:
    """Events in rounds that hold no cell twice, each cell's in their order."""
    if not events.size:
        return
    by_cell = events[1].argsort(kind="stable")
    cells = events[1, by_cell]
    turn = np.arange(len(cells)) - cells.searchsorted(cells)
    by_turn = events.take(by_cell[turn.argsort()], axis=1)
    yield from np.split(by_turn, np.bincount(turn).cumsum()[:-1], axis=1)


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
