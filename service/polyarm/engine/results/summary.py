"""The report: what the evidence shows, in numbers and in plain words."""

import math
import re

import numpy as np

from polyarm.bandits.inference import Findings, assess
from polyarm.bandits.periods import PeriodSums
from polyarm.bandits.policies import EpsilonGreedy, Policy
from polyarm.schemas.experiments import Definition
from polyarm.schemas.replies import Report, ReportArm

USUAL_FLOOR = 0.05
DIRECTION_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def build_report(sums: PeriodSums, names: list[str], active: list[bool], definition: Definition) -> Report:
    """Report on sums of shape (periods, arms), oldest period first."""
    findings = assess(sums, np.array(active), *definition.reward.range)
    columns = (findings.value.tolist(), findings.low.tolist(), findings.high.tolist())
    arms = [ReportArm(name, *map(_known, numbers)) for name, *numbers in zip(names, *columns, strict=True)]
    contenders = [arm for arm, is_active in enumerate(active) if is_active]
    if findings.decided:
        winner = names[findings.leader]
        summary = f"{_victory(findings, names, contenders, definition)} {_next_step(winner, definition)}"
        return Report(winner, summary, arms)
    summary = _obstacle(sums, names, contenders, definition) or _standing(
        findings, names, contenders, definition
    )
    return Report(None, summary, arms)


def _victory(findings: Findings, names: list[str], contenders: list[int], definition: Definition) -> str:
    rival = min((arm for arm in contenders if arm != findings.leader), key=lambda arm: findings.lead[arm])
    low, high = definition.reward.range
    scale, unit = (100, "percentage points") if (low, high) == (0, 1) else (1, "per decision")
    lead, margin = findings.lead[rival], findings.margin[rival]
    about, least, most = (
        _figure(scale * min(gap, high - low)) for gap in (lead, lead - margin, lead + margin)
    )
    closest = ", its closest rival," if len(contenders) > 2 else ""
    return (
        f"{_quoted(names[findings.leader])} wins: it beats {_quoted(names[rival])}{closest} "
        f"by about {about} {unit} (between {least} and {most})."
    )


def _next_step(winner: str, definition: Definition) -> str:
    if definition.pinned_arm is None:
        return "You can stop, and pin it."
    if definition.pinned_arm == winner:
        return "It is pinned, so it gets all the traffic."
    return f"But {_quoted(definition.pinned_arm)} is pinned, and gets all the traffic."


def _obstacle(
    sums: PeriodSums, names: list[str], contenders: list[int], definition: Definition
) -> str | None:
    """What keeps the arms from being compared, if more of the same traffic would not help."""
    if len(contenders) == 1:
        return f"Only {_quoted(names[contenders[0]])} is active. Add another arm to compare it with."
    if definition.pinned_arm is not None:
        return f"No winner so far. {_quoted(definition.pinned_arm)} is pinned: unpin it to compare the arms."
    selections = sums.selections.sum(axis=-1)
    counted = sums.n.any(axis=-1)
    if not selections.any() and not counted.any():
        return "No decisions yet. Send traffic to select, and report its rewards."
    if selections[sums.pending.any(axis=-1)].sum() > selections.sum() / 2:
        pending, window = int(sums.pending.sum()), _duration(definition.reward.window_seconds)
        return (
            f"No winner yet: {pending:,} {'decision is' if pending == 1 else 'decisions are'} still pending. "
            f"Traffic is compared once its rewards are in or its {window} window has closed"
            f"{_floor_advice(definition.policy, len(contenders), '; meanwhile, ')}."
        )
    if not counted.any():
        return (
            "No winner yet: every window has closed without a reward. Check that rewards are being reported."
        )
    if not sums.w[counted][-2:].any():  # two periods, as the last may have only just begun
        return (
            "No winner yet: the latest decisions were restricted by eligible, pinned, or rewarded without a "
            "select, so they cannot compare the arms. Send selects that may choose any active arm."
        )
    return None


def _standing(findings: Findings, names: list[str], contenders: list[int], definition: Definition) -> str:
    """Where an open race stands, and what would settle it."""
    rivals = [arm for arm in contenders if arm != findings.leader]
    unmet = [arm for arm in rivals if math.isinf(findings.margin[arm])]
    if unmet:
        state = f"{_quoted(names[unmet[0]])} has too few results to be compared"
    elif findings.lead[rivals].min() > 0:
        state = f"{_quoted(names[findings.leader])} is ahead, but that could still be chance"
    else:
        state = "no arm is ahead of all the others"
    advice = _floor_advice(definition.policy, len(contenders), ", and the policy starves trailing arms: ")
    return f"No winner yet: {state}. It needs more traffic{advice}."


def _floor_advice(policy: Policy, arms: int, opening: str) -> str:
    """A clause for a policy that may stop trying an arm long before it is shown to be worse."""
    keeps_exploring = isinstance(policy, EpsilonGreedy) and policy.epsilon > 0 and not policy.halve_after
    if keeps_exploring or policy.min_probability:
        return ""
    floor = min(USUAL_FLOOR, 0.5 / arms)
    return f"{opening}set a floor, such as min_probability {floor:.1g}, so that every arm keeps being tried"


def _quoted(name: str) -> str:
    """A name in a sentence, without the characters that would turn the rest of the sentence around."""
    return f'"{DIRECTION_CONTROLS.sub("", name)}"'


def _known(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _figure(number: float) -> str:
    """Two significant digits, or the whole number if it has more."""
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def _duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds % length == 0:
            return f"{seconds / length:.0f}-{unit}"
    return f"{seconds:,.10g}-second"
