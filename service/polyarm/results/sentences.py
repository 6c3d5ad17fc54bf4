"""How the report words names and figures, and its sentences on the gain and on context."""

import re
from datetime import datetime

from polyarm.results.gain import KnownGain
from polyarm.schemas.measures import Measure
from polyarm.schemas.replies import ContextFindings, Gain

DIRECTION_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def quoted(name: str) -> str:
    """A name in a sentence, without the characters that would turn the rest of the sentence around."""
    return f'"{DIRECTION_CONTROLS.sub("", name)}"'


def figure(number: float) -> str:
    """Two significant digits, or the whole number if it has more."""
    return f"{number:,.0f}" if abs(number) >= 10 else f"{number:.2g}"


def amount(mean: float, measure: Measure) -> str:
    """A mean of the reward or of a metric. On the range 0..1 it is a rate."""
    return f"{figure(100 * mean)}%" if measure.range == (0, 1) else figure(mean)


def duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds % length == 0:
            return f"{seconds / length:.0f}-{unit}"
    return f"{seconds:,.10g}-second"


def rough_time(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{figure(seconds)} seconds"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def on_gain(gain: Gain | None, known: KnownGain | None, versus: str | None) -> str:
    other = "an even split" if versus is None else f"always showing {quoted(versus)}"
    if known is None:
        return f"The gain over {other} takes polyarm evaluate: only the log tells where it was on offer."
    starved = f"{'some arm' if versus is None else 'that arm'} had next to no chance"
    if gain is None and known.draws_left_out:
        return (
            f"The gain over {other} cannot be told, as {starved}. That takes prove, or a floor such as "
            "min_probability."
        )
    if gain is None:
        return f"The gain over {other} needs more rewards."
    if abs(gain.total) < 1e-9 * (gain.high - gain.low):  # it has been no different
        return ""

    subject = "In the first position, the experiment" if gain.first_position_only else "The experiment"
    difference = f"{figure(abs(gain.total))} {'more' if gain.total >= 0 else 'less'}"
    interval = f"between {figure(gain.low)} and {figure(gain.high)}"
    sentence = f"{subject} has earned about {difference} than {other} ({interval})"
    if not known.draws_left_out:
        return f"{sentence}."
    until = f" up to {moment(gain.until)}" if gain.until else ""
    return f"{sentence}{until}. That leaves out {known.draws_left_out:,} decisions, in which {starved}."


def differs_by_segment(context: ContextFindings | None) -> bool:
    return context is not None and len({segment.best for segment in context.segments}) > 1


def on_segments(context: ContextFindings) -> str:
    """A sentence for findings in which the best arm differs by segment."""
    first = context.segments[0]
    second = next(segment for segment in context.segments if segment.best != first.best)
    where = [f"{quoted(each.best)} where {DIRECTION_CONTROLS.sub('', each.when)}" for each in (first, second)]
    others = ", among others" if len(context.segments) > len(where) else ""
    return f"The best arm depends on the visitor: {where[0]}, and {where[1]}{others}."
