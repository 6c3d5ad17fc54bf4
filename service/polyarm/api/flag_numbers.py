"""Gives the numbers of an OpenFeature flag one type: if any arm's payload is a float, all are.

Providers refuse `10` where a float is asked for. The visitor would get the code's default, and still count as
shown the arm.
"""

import asyncio
import re
from functools import partial

import orjson

from polyarm.errors import ApiError
from polyarm.schemas.ofrep import Evaluated
from polyarm.serving.reader import Reader
from polyarm.storage import payloads

_INTEGER = re.compile(rb"-?[0-9]+")

# For each reader, the look-up that has yet to start: the experiments that it is for, and its task.
_next_look_ups: dict[Reader, tuple[set[str], asyncio.Task[set[str]]]] = {}


async def give_one_type(reader: Reader, flags: list[Evaluated]) -> None:
    """Write each integer among these values as a float, if its experiment has floats too."""
    if integers := [flag for flag in flags if _INTEGER.fullmatch(orjson.dumps(flag.value))]:
        with_floats = await _join_look_up(reader, {flag.key for flag in integers})
        for flag in integers:
            if flag.key in with_floats:
                flag.value = orjson.Fragment(orjson.dumps(flag.value) + b".0")


def _join_look_up(reader: Reader, ids: set[str]) -> asyncio.Task[set[str]]:
    """The selects of a commit are all answered in one turn of the event loop, so they share one read."""
    if reader not in _next_look_ups:
        _next_look_ups[reader] = set(), asyncio.create_task(_look_up(reader))
    wanted, task = _next_look_ups[reader]
    wanted |= ids
    return task


async def _look_up(reader: Reader) -> set[str]:
    ids, _ = _next_look_ups.pop(reader)
    try:
        return await reader.run(partial(payloads.experiments_with_floats, ids=ids))
    except ApiError:  # the decisions are stored, so values as they were written are better than none
        return set()
