"""What a select would choose from, without making one."""

from polyarm.counting.state import find_state
from polyarm.learning.context_model import context_model_of
from polyarm.learning.evidence import as_shown
from polyarm.schemas.decisions import Visit
from polyarm.schemas.replies import Preview, PreviewArm
from polyarm.serving.probabilities import probabilities_for
from polyarm.serving.select import arms_to_draw
from polyarm.storage.session import Session


def preview(session: Session, id: str, visit: Visit) -> Preview:
    """Each arm's estimate and probability for a new visitor, whatever the visit's key."""
    state = find_state(session, id)
    probabilities = probabilities_for(state, session.now(), context_model_of(session, state), [visit])
    arms = arms_to_draw(state, visit, probabilities)
    by_arm = dict(zip(arms, probabilities.among(arms, visit).probabilities, strict=True))
    estimates = probabilities.evidence(visit).estimate[0].tolist()
    return Preview(
        [
            PreviewArm(arm.name, as_shown(state, estimate), by_arm.get(number, 0.0))
            for (number, arm), estimate in zip(state.arms.items(), estimates, strict=True)
        ]
    )
