"""What a select would choose from, without making one."""

from polyarm.experiments.views import find_state
from polyarm.learning.context_model import personal_of
from polyarm.schemas.decisions import Visit
from polyarm.schemas.replies import Preview, PreviewArm
from polyarm.serving.probabilities import bookmaker_for
from polyarm.serving.select import offer_for
from polyarm.storage.session import Session


def preview(session: Session, id: str, visit: Visit) -> Preview:
    """For a new visitor, whatever the key."""
    state = find_state(session, id)
    bookmaker = bookmaker_for(state, session.now(), personal_of(session, state), [visit])
    offer = offer_for(state, visit, bookmaker)
    chances = dict(zip(offer, bookmaker.odds(visit, offer).probabilities, strict=True))
    estimates = bookmaker.evidence(visit).estimate[0].tolist()
    return Preview(
        [
            PreviewArm(arm.name, state.shown(estimate), chances.get(number, 0.0))
            for (number, arm), estimate in zip(state.arms.items(), estimates, strict=True)
        ]
    )
