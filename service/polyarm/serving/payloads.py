"""Giving decisions their arms' payloads. Those can be large, so they are loaded only for the arms drawn."""

import re

import orjson

from polyarm.counting.state import ExperimentState
from polyarm.schemas.decisions import ServingRequest
from polyarm.schemas.replies import Decision, Ranking
from polyarm.storage import catalog, statements
from polyarm.storage.session import Session

_INTEGER = re.compile(r"-?[0-9]+")


def attach_payloads(session: Session, served: list[tuple[ExperimentState, ServingRequest, object]]) -> None:
    """`served` has each request with its experiment and its result."""
    wanted: dict[tuple[int, int, bool], list[Decision]] = {}
    for state, request, result in served:
        if state.has_payloads and isinstance(result, Decision | Ranking):
            for decision in result.decisions if isinstance(result, Ranking) else [result]:
                if state.arms[arm := state.numbers[decision.arm]].has_payload:
                    wanted.setdefault((state.row.serial, arm, request.is_flag), []).append(decision)
    texts = statements.load_payloads(session, list({(serial, arm) for serial, arm, _ in wanted}))

    # OpenFeature providers refuse 10 where a float is asked for. So if any number of a flag is one, all are.
    integers = {
        (serial, arm) for serial, arm, is_flag in wanted if is_flag and _INTEGER.fullmatch(texts[serial, arm])
    }
    with_floats = catalog.with_float_payloads(session, {serial for serial, _ in integers}) if integers else ()
    for (serial, arm, is_flag), decisions in wanted.items():
        as_float = is_flag and (serial, arm) in integers and serial in with_floats
        payload = orjson.Fragment((texts[serial, arm] + (".0" if as_float else "")).encode())
        for decision in decisions:
            decision.payload = payload  # it goes into the reply as it is stored
