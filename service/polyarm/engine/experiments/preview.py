"""What a select would choose from, without making one."""

from polyarm.engine.context.serving import personal_of
from polyarm.engine.decisions.odds import bookmaker_for
from polyarm.engine.decisions.select import offer_for
from polyarm.engine.experiments.views import find_state
from polyarm.schemas.decisions import Visit
from polyarm.schemas.replies import Preview, PreviewArm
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
