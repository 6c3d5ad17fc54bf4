"""Tickets, with which a browser saves an export straight to disk."""

from fastapi import Request

from polyarm.api import tickets
from polyarm.api.access import allow
from polyarm.api.routes.routing import guarded_router
from polyarm.schemas.tickets import Ticket, TicketRequest

router = guarded_router("Results")


@router.post("/tickets")
@allow("read")
async def create_ticket(request: Request, body: TicketRequest) -> Ticket:
    """For a minute, a GET of this export with `?ticket=` needs no key, and comes as an attachment."""
    return Ticket(tickets.issue(request.state.caller.secret, body.path))
