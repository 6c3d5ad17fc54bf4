"""The report's verdict in plain words."""

import math
from dataclasses import dataclass, field

import numpy as np

from polyarm.counting.offer import for_each
from polyarm.counting.open_period import SETS_PER_PERIOD
from polyarm.results.comparison import Standings
from polyarm.results.sentences import amount, differs_by_segment, duration, figure, on_segments, quoted
from polyarm.schemas.experiments import Definition
from polyarm.schemas.replies import ContextFindings
from polyarm.stats.arrays import Flags
from polyarm.stats.cells import UNKNOWN_OFFER, Cells
from polyarm.stats.policies import EpsilonGreedy
from polyarm.stats.samples import Samples
from polyarm.stats.verdict import ENOUGH_REWARDS, Verdict

USUAL_FLOOR = 0.05
LITTLE = 0.1  # of the leader's value
STALE_AFTER = 2_000  # rewards


@dataclass(frozen=True)
class Circumstances:
    """What bears on a verdict, beside the sums and the settings."""

    context: ContextFindings | None = None
    has_ended: bool = False
    rechecked: Flags | bool = False  # the arms that are being tried again, as some arm seems to have changed
    stopped: dict[str, str] = field(default_factory=dict)  # the metric that has stopped each arm, by its name
    metrics: dict[str, Standings] = field(default_factory=dict)
    doubtful_metrics: list[str] = field(default_factory=list)  # on which the winner looks worse so far


@dataclass
class Summary:
    cells: Cells
    samples: Samples
    verdict: Verdict
    names: list[str]
    active: list[bool]
    contending: Flags
    definition: Definition
    risk: float | None
    circumstances: Circumstances

    def text(self) -> str:
        if self.verdict.decided:
            sentences = [
                self._victory(),
                self._absentees(),
                self._staleness(),
                self._one_reward(),
                self._harm() or self._next_step(),
            ]
        elif self.circumstances.has_ended:
            sentences = [f"It has ended without a winner, and {self._pinned} is pinned.", self._stake()]
        elif obstacle := self._obstacle():
            sentences = [obstacle]
        else:
            sentences = [self._standing(), self._one_reward(), self._stake()]
        if (context := self.circumstances.context) and differs_by_segment(context):
            sentences += [on_segments(context), self._keep_personal()]
        return " ".join(filter(None, [self._stops(), *sentences]))

    @property
    def _leader(self) -> int:
        return int(self.verdict.leader)

    @property
    def _others(self) -> list[int]:
        return [arm for arm in self.contending.nonzero()[0].tolist() if arm != self._leader]

    @property
    def _closest(self) -> int:
        """The leader's closest rival, preferring the arms that have been compared with it."""
        verdict = self.verdict
        return min(self._others, key=lambda arm: (verdict.rival[arm] != self._leader, verdict.gap[arm]))

    @property
    def _pinned(self) -> str:
        return quoted(self.definition.pinned_arm or "")

    @property
    def _unit(self) -> tuple[float, str]:
        return (100, "percentage points") if self.definition.reward.range == (0, 1) else (1, "per decision")

    def _name(self, arm: int) -> str:
        return quoted(self.names[arm])

    def _victory(self) -> str:
        low, high = self.definition.reward.range
        scale, unit = self._unit
        gap, margin = self.verdict.gap[self._closest], self.verdict.margin[self._closest]
        about, least, most = (
            figure(scale * min(each, high - low)) for each in (gap, gap - margin, gap + margin)
        )
        closest = ", its closest rival," if len(self._others) > 1 else ""
        return (
            f"{self._name(self._leader)} wins: it beats {self._name(self._closest)}{closest} "
            f"by about {about} {unit} (between {least} and {most})."
        )

    def _stops(self) -> str:
        stopped = self.circumstances.stopped
        if not stopped:
            return ""
        arm, metric = next(iter(stopped.items()))
        others = f", and {len(stopped) - 1:,} more by guardrails" if len(stopped) > 1 else ""
        return f"{quoted(arm)} has been stopped by the guardrail on {quoted(metric)}{others}."

    def _harm(self) -> str:
        """The metrics on which the winner is proved worse than another arm."""
        clauses = []
        for name, standings in self.circumstances.metrics.items():
            if rival := standings.better_than(self._leader):
                values, settings = standings.verdict.value, self.definition.metrics[name]
                own, other = (
                    amount(values[arm], settings) for arm in (self._leader, self.names.index(rival))
                )
                clauses.append(f"than {quoted(rival)} on {quoted(name)} ({own} against {other})")
        if not clauses:
            return ""
        advice = "" if self.definition.pinned_arm else " A person should weigh that before it is pinned."
        return f"But it is worse {', and '.join(clauses)}.{advice}"

    def _absentees(self) -> str:
        absent = np.flatnonzero(np.array(self.active) & ~self.contending).tolist()
        if not absent:
            return ""
        more = f" and {len(absent) - 1:,} more" if len(absent) > 1 else ""
        return f"That leaves out {self._name(absent[0])}{more}, which recent selects have not offered."

    def _staleness(self) -> str:
        """A policy that has stopped trying the closest rival would not see the two change places."""
        sizes = self.samples.size[:, self._closest]
        visitors = self.samples.visitors[:, 0].cumsum()
        if sizes[visitors > visitors[-1] / 4].sum() >= ENOUGH_REWARDS or visitors[-1] < STALE_AFTER:
            return ""
        return f"That rests on early traffic: {self._name(self._closest)} has hardly been tried since."

    def _one_reward(self) -> str:
        reward, verdict = self.definition.reward, self.verdict
        if reward.range == (0, 1) or verdict.rival[self._closest] != self._leader:
            return ""
        size = self.samples.decisive_reward(verdict.rival, verdict.gap)[self._closest]
        if not size:
            return ""
        advice = "Set reward.cap" if reward.cap is None else f"Lower reward.cap, now {reward.cap:,.10g},"
        return (
            f"One reward of about {figure(size + self.samples.nothing)} decides the lead of "
            f"{self._name(self._leader)}. {advice} to limit what a single reward can do."
        )

    def _stake(self) -> str:
        if self.risk is None:
            return ""
        (scale, unit), value = self._unit, self.verdict.value[self._leader]
        is_little = 0 < self.risk < LITTLE * value and self.definition.reward.range[0] >= 0
        cost = (
            f"shipping {self._name(self._leader)} now would cost at most {figure(scale * self.risk)} {unit}"
        )
        if is_little:
            return f"Little is at stake: {cost}, {figure(100 * self.risk / value)}% of its value."
        return f"{cost[0].upper()}{cost[1:]}."

    def _keep_personal(self) -> str:
        policy = self.definition.policy
        if self.definition.pinned_arm is not None:
            return "One arm for everyone gives that up."
        if not policy.seeks_reward:
            return "This policy does not give each theirs: switch to one that does, such as med."
        return "Keep it running, so that each gets theirs."

    def _next_step(self) -> str:
        pinned = self.definition.pinned_arm
        if differs_by_segment(self.circumstances.context):
            return ""
        if self.cells.has_ranked_lists and pinned is None:
            return "That is in the first position."
        if pinned == self.names[self._leader]:
            state = (
                "The experiment has ended, and it is pinned"
                if self.circumstances.has_ended
                else "It is pinned"
            )
            return f"{state}, so it gets all the traffic."
        if pinned is not None:
            return f"But {self._pinned} is pinned, and gets all the traffic."
        if doubtful := self.circumstances.doubtful_metrics:
            return f"Before you pin it, wait for {quoted(doubtful[0])}, on which it looks worse so far."
        if waiting := [
            name for name, standings in self.circumstances.metrics.items() if not standings.samples.size.any()
        ]:
            return f"Before you pin it, wait for {quoted(waiting[0])}, which cannot be compared yet."
        if self.cells.has_several_offers_at_once:
            return "You can stop, and pin it if every select's eligible will include it."
        return "You can stop, and pin it."

    def _obstacle(self) -> str | None:
        """What keeps the arms from being compared, if more of the same traffic would not help."""
        pinned, cells, sums = self.definition.pinned_arm, self.cells, self.cells.sums
        if sum(self.active) == 1 and pinned is not None:
            return f"No winner was found. {self._pinned} is pinned, and the only active arm."
        if sum(self.active) == 1:
            advice = "" if self.circumstances.stopped else " Add another arm to compare it with."
            return f"Only {self._name(self._leader)} is active.{advice}"
        if pinned is not None:
            return f"No winner so far. {self._pinned} is pinned: unpin it to compare the arms."
        selections, pending, counted, weights = (
            cells.total_by(cells.period, values)
            for values in (sums.selections, sums.pending, sums.rewards, sums.weights)
        )
        if not selections.any():
            return "No decisions yet. Send traffic to select, and report its rewards."
        if selections[pending > 0].sum() > selections.sum() / 2:
            waiting, window = int(pending.sum()), duration(self.definition.reward.window_seconds)
            return (
                f"No winner yet: {waiting:,} {'decision is' if waiting == 1 else 'decisions are'} still "
                f"pending. Traffic is compared once its rewards are in or its {window} window has closed"
                f"{self._floor_advice('; meanwhile, ')}."
            )
        if not counted.any():
            return "No winner yet."
        was_pinned = for_each(cells.offer, lambda offer: offer.is_pinned, bool) & (cells.position == 1)
        is_unpinned = cells.total_by(cells.period, was_pinned * 1.0) == 0
        # Two periods are taken, as the last may have only just begun.
        latest = weights[(counted > 0) & is_unpinned][-2:]
        if not self._others or (len(latest) and not latest.any()):
            return (
                "No winner yet: the latest decisions were restricted by eligible to one arm, or "
                "rewarded without a select, so they compare nothing. Send selects that have a choice."
            )
        return None

    def _standing(self) -> str:
        """Where an open race stands, and what would settle it."""
        verdict, leader = self.verdict, self._name(self._leader)
        rivals = [arm for arm in self._others if not verdict.beaten[arm]]
        if changed := [arm for arm in self.contending.nonzero()[0].tolist() if verdict.catching_up[arm]]:
            is_suspicion = (verdict.catching_up & self.circumstances.rechecked)[changed[0]]
            lately = (
                "may be better now, and is being tried again" if is_suspicion else "has been better lately"
            )
            return (
                f"No winner: {self._name(verdict.rival[changed[0]])} has been better on the whole, but "
                f"{self._name(changed[0])} {lately}."
            )
        met = self.samples.met()
        ahead = [arm for arm in rivals if verdict.rival[arm] == arm and met[arm].sum() > 1]
        if ahead and met[self._leader].sum() > 1 and not met[self._leader, rivals].any():
            return (
                f"No winner over all: {leader} and {self._name(ahead[0])} are each ahead of the arms that "
                "they are offered with, but have not been offered together."
            )
        if unmet := [
            arm for arm in rivals if verdict.rival[arm] != self._leader or math.isinf(verdict.margin[arm])
        ]:
            fewest = min(self._leader, *unmet, key=self.samples.purchases().__getitem__)
            state = f"{self._name(fewest)} has too few results to be compared"
        elif verdict.gap[rivals].min() > 0:
            state = f"{leader} is ahead, but that could still be chance"
        else:
            state = "no arm is ahead of all the others"
        advice = self._floor_advice(", and the policy starves trailing arms: ")
        return f"No winner yet: {state}. It needs more traffic{advice}.{self._many_lists()}"

    def _many_lists(self) -> str:
        cells = self.cells
        is_unknown = (cells.offer == UNKNOWN_OFFER) & (cells.position == 1)
        if cells.sums.selections[is_unknown].sum() <= cells.sums.selections.sum() / 2:
            return ""
        return (
            " Most decisions compare nothing: they had no select, or came after the first "
            f"{SETS_PER_PERIOD} different eligible lists of their period."
        )

    def _floor_advice(self, opening: str) -> str:
        """A clause for a policy that may stop trying an arm long before it is shown to be worse."""
        policy = self.definition.policy
        keeps_exploring = isinstance(policy, EpsilonGreedy) and policy.epsilon > 0 and not policy.halve_after
        if keeps_exploring or policy.min_probability or policy.seeks_verdict:
            return ""
        floor = min(USUAL_FLOOR, 0.5 / self.contending.sum())
        return (
            f"{opening}set prove to true, or a floor such as min_probability {floor:.1g}, so that every arm "
            "keeps being tried"
        )
