"""The service's own statistics and policies, run in process on a simulated clock, many runs at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields

import numpy as np

from polyarm.bandits.draw import draw
from polyarm.bandits.evidence import Array, Evidence, weigh
from polyarm.bandits.stats import ArmStats, Values, ratio
from polyarm.schemas.experiments import Definition, rules_of
from polyarm.simulator.agenda import Agenda
from polyarm.simulator.results import Result
from polyarm.simulator.scenarios import Scenario
from polyarm.simulator.world import Indexes, World, worlds

# Runs go in groups, so that memory is bounded however many there are.
ARMS_AT_ONCE = 20_000
DECISIONS_AT_ONCE = 1_000_000

STATS = [field.name for field in fields(ArmStats)]
REWARD_STATS = ["n", "q", "weight", "mean", "spread"]


class Experiments:
    """One experiment for each of a world's runs, whose outcomes are all known before the next batch."""

    def __init__(self, definition: Definition, world: World) -> None:
        self.policy, self.rules = definition.policy, rules_of(definition.policy, definition.reward)
        self.world = world
        self.mean_delay: Values = self.rules.mean_delay(0.0, 0)
        start = ArmStats.start(self.rules, now=0.0)
        # With runs as the last axis in memory, sums and maxima over the arms are many times quicker.
        table = np.multiply.outer(
            [getattr(start, name) for name in STATS], np.ones((world.scenario.arms, world.runs))
        )
        self.stats = ArmStats(*table.transpose(0, 2, 1))
        self._rows = dict(zip(STATS, table.reshape(len(STATS), -1), strict=True))

    def step(self, decisions: int) -> None:
        """Make a batch of decisions in every run, and report their outcomes."""
        now = self.world.done / self.world.scenario.traffic.rate
        cells = self.world.cells(self.choose(self.policy.probabilities(self.evidence(now)), decisions))
        self.report(now, cells, self.world.play(cells))

    def evidence(self, now: float) -> Evidence:
        return weigh(self.stats, self.rules, now, self.mean_delay)

    def choose(self, probabilities: Array, decisions: int) -> Indexes:
        """Arms, with the axes (decision, run)."""
        random, (runs, arms) = self.world.random, probabilities.shape
        if decisions == 1:
            return draw(probabilities, random.random((decisions, runs)))
        times = random.multinomial(decisions, probabilities)
        return np.tile(np.arange(arms), runs).repeat(times.ravel()).reshape(runs, decisions).T

    def report(self, now: float, cells: Indexes, rewards: Array) -> None:
        if len(cells) == 1 or self.rules.step_size:
            for step in range(len(cells)):
                self._count_at_once(now, cells[step], rewards[step])
            return
        cells, rewards = cells.ravel(), rewards.ravel()
        count = np.bincount(cells)
        mean = ratio(np.bincount(cells, rewards), count)
        spread = np.bincount(cells, (rewards - mean[cells]) ** 2)
        chosen = count.nonzero()[0]
        self._count_at_once(now, chosen, mean[chosen], count[chosen], spread[chosen])

    def _count_at_once(
        self, now: float, cells: Indexes, mean: Array, count: Values = 1, spread: Values = 0.0
    ) -> None:
        if self.rules.half_life:  # nothing is left pending, but earlier rewards have aged
            with self.changing(cells) as arms:
                arms.add_pending(self.rules, now, self.mean_delay, count=0)
        # The innermost loop, so it moves only what a reward changes.
        arms = ArmStats(as_of=now, **{name: self._rows[name][cells] for name in REWARD_STATS})
        arms.add_reward(self.rules, now, mean, count, spread)
        for name in REWARD_STATS:
            self._rows[name][cells] = getattr(arms, name)

    @contextmanager
    def changing(self, cells: Indexes) -> Iterator[ArmStats]:
        """The statistics of some distinct cells, which are stored again afterwards."""
        arms = ArmStats(*(row[cells] for row in self._rows.values()))
        yield arms
        for name in STATS:
            self._rows[name][cells] = getattr(arms, name)


class WaitingExperiments(Experiments):
    """Experiments whose outcomes come late or never, and whose windows close as the service's do."""

    def __init__(self, definition: Definition, world: World) -> None:
        super().__init__(definition, world)
        self._traffic = world.scenario.traffic
        self._closings = Agenda(rows=4)  # due, cell, decided at, how many decisions
        self._timely = Agenda(rows=4)  # due, cell, decided at, reward
        self._late = Agenda(rows=4)
        self._total_delay, self._rewards = np.zeros((2, world.runs))
        self._learn_delays(np.empty(0, np.intp), np.empty(0))

    def delays(self, rewards: Array) -> Array:
        """How long each outcome takes to be reported. One that never is takes for ever."""
        reported = rewards != 0 if self._traffic.only_successes else np.full(rewards.shape, True)
        delays = np.full(rewards.shape, np.inf)
        delays[reported] = self.world.random.exponential(self._traffic.delay, reported.sum())
        return delays

    def report(self, now: float, cells: Indexes, rewards: Array) -> None:
        chosen, count = _tally(cells)
        with self.changing(chosen) as arms:
            arms.add_pending(self.rules, now, self.mean_delay[chosen % self.world.runs, 0], count)

        delays, end = self.delays(rewards), self.world.scenario.steps / self._traffic.rate
        timely, heard = delays <= self.rules.window, now + delays < end
        for agenda, which in (self._timely, heard & timely), (self._late, heard & ~timely):
            agenda.add(_events(now + delays[which], cells[which], now, rewards[which]))
        if now + self.rules.window < end:
            silent, count = _tally(cells[~timely])
            self._closings.add(_events(now + self.rules.window, silent, now, count))
        self._catch_up(self.world.done / self._traffic.rate)

    def _catch_up(self, now: float) -> None:
        rules = self.rules
        for _, cells, decided_at, count in _in_turns(self._closings.take_due(now)):
            with self.changing(cells) as arms:
                arms.remove_pending(rules, decided_at, count)
                if rules.default is not None:
                    arms.add_reward(rules, decided_at, rules.default, count)
        for due, cells, decided_at, reward in _in_turns(self._timely.take_due(now)):
            self._learn_delays(cells, due - decided_at)
            with self.changing(cells) as arms:
                arms.remove_pending(rules, decided_at)
                arms.add_reward(rules, decided_at, reward)
        for _, cells, decided_at, reward in _in_turns(self._late.take_due(now)):
            self._learn_delays(cells, rules.window)
            with self.changing(cells) as arms:
                if rules.default is None:
                    arms.add_reward(rules, decided_at, reward)
                else:
                    arms.replace_reward(rules, decided_at, rules.default, reward)

    def _learn_delays(self, cells: Indexes, delays: Values) -> None:
        runs = cells % self.world.runs
        np.add.at(self._total_delay, runs, delays)
        np.add.at(self._rewards, runs, 1.0)
        self.mean_delay = self.rules.mean_delay(self._total_delay, self._rewards)[:, None]


def _tally(cells: Indexes) -> tuple[Indexes, Indexes]:
    """The distinct cells, and how often each occurs."""
    count = np.bincount(cells.ravel())
    distinct = count.nonzero()[0]
    return distinct, count[distinct]


def _events(*rows: Values) -> Array:
    return np.array(np.broadcast_arrays(*rows), dtype=float)


def _in_turns(events: Array) -> Iterator[tuple[Array, Indexes, Array, Array]]:
    """Events in rounds that hold no cell twice, each cell's in their order."""
    if not events.size:
        return
    by_cell = events[1].argsort(kind="stable")
    cells = events[1, by_cell]
    turn = np.arange(len(cells)) - cells.searchsorted(cells)
    by_turn = events.take(by_cell[turn.argsort()], axis=1)
    for due, cell, decided_at, value in np.split(by_turn, np.bincount(turn).cumsum()[:-1], axis=1):
        yield due, cell.astype(np.intp), decided_at, value


def run_offline(
    scenario: Scenario,
    definition: Definition,
    seed: int,
    on_progress: Callable[[int], None] = lambda decisions: None,
    experiments: type[Experiments] | None = None,
) -> Result:
    """Simulate one policy. A subclass given as `experiments` can change how outcomes are treated."""
    experiments = experiments or (WaitingExperiments if scenario.traffic.waits else Experiments)
    most_runs = max(int(min(ARMS_AT_ONCE / scenario.arms, DECISIONS_AT_ONCE / _most_held(scenario))), 1)
    scores = []
    for world in worlds(scenario, most_runs, seed):
        group = experiments(definition, world)
        for decisions in scenario.batches():
            group.step(decisions)
            on_progress(decisions * world.runs)
        scores.append(world.score)
    return Result.of(scores)


def _most_held(scenario: Scenario) -> float:
    """About how many decisions and future events one run keeps in memory."""
    traffic, batch = scenario.traffic, max(scenario.batches())
    rewards = min(traffic.rate * traffic.delay, scenario.steps)
    closings = min(traffic.rate * traffic.window, scenario.steps) * min(scenario.arms / batch, 1)
    return batch + (rewards + closings) * traffic.waits
