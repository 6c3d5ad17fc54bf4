"""Experiments as callers see them."""

from pydantic_core import from_json

from polyarm.engine.clock import as_datetime
from polyarm.engine.state import State, by_kind, chances, evidence_on, load_states, no_such_experiment
from polyarm.schemas.replies import Arm, ArmHistory, Experiment, ExperimentPage, RewardDefinition
from polyarm.storage import catalog, statements
from polyarm.storage.session import Session

# A page of large experiments ends early, or it would outlast its deadline and fill the memory.
ARMS_PER_PAGE = 10_000
LOADED_AT_ONCE = 10


def find_state(session: Session, id: str) -> State:
    for _, serial, _ in statements.find_experiments(session, [id], lock=False):
        return load_states(session, [serial])[0]
    raise no_such_experiment(id)


def read_experiment(session: Session, id: str, now: int) -> Experiment:
    return describe(session, [find_state(session, id)], now)[0]


def list_experiments(session: Session, text: str, after: int | None, limit: int, now: int) -> ExperimentPage:
    serials = catalog.search(session, text, after, limit + 1)
    states: list[State] = []
    arms = 0
    while arms < ARMS_PER_PAGE and (more := serials[len(states) : limit][:LOADED_AT_ONCE]):
        states += (loaded := load_states(session, more))
        arms += sum(len(state.arms) for state in loaded)
    cursor = str(serials[len(states) - 1]) if len(serials) > len(states) else None
    return ExperimentPage(describe(session, states, now), next=cursor)


def describe(session: Session, states: list[State], now: int) -> list[Experiment]:
    with_payload = [
        (state.row.serial, position)
        for state in states
        for position, arm in enumerate(state.arms)
        if arm.has_payload
    ]
    payloads = statements.load_payloads(session, with_payload)
    described = {}
    for alike in by_kind(states):
        evidence = evidence_on(alike, now)
        probabilities = chances(alike[0], evidence, alike[0].candidates)
        for state, estimates, row in zip(
            alike, evidence.estimate.tolist(), probabilities.tolist(), strict=True
        ):
            described[state] = _describe(
                state, estimates, dict(zip(state.candidates, row, strict=True)), payloads
            )
    return [described[state] for state in states]


def _describe(
    state: State,
    estimates: list[float],
    probabilities: dict[int, float],
    payloads: dict[tuple[int, int], str],
) -> Experiment:
    assert state.row.id is not None
    arms = [
        Arm(
            name=arm.name,
            payload=from_json(payloads[state.row.serial, position]) if arm.has_payload else None,
            active=arm.active,
            history=ArmHistory(**from_json(arm.history)) if arm.history else None,
            n=stats.n,
            q=stats.q,
            selections=stats.selections,
            pending=stats.pending,
            estimate=estimates[position],
            probability=probabilities.get(position, 0.0),
        )
        for position, (arm, stats) in enumerate(zip(state.arms, state.stats, strict=True))
    ]
    definition = state.definition
    return Experiment(
        id=state.row.id,
        description=definition.description,
        arms=arms,
        policy=definition.policy.model_dump(),
        reward=RewardDefinition(**definition.reward.model_dump()),
        pinned_arm=definition.pinned_arm,
        seed=definition.seed,
        created_at=as_datetime(state.created_at),
    )
