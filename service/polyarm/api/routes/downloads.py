"""The endpoint that issues download tickets, with which a browser saves an export straight to disk."""

from fastapi import Request

from polyarm.api import tickets
from polyarm.api.access import allow
from polyarm.api.routes.routing import guarded_router
from polyarm.schemas.tickets import Ticket, TicketRequest

router = guarded_router("Results")


@router.post("/tickets")
@allow("read")
async def create_ticket(request: Request, body: TicketRequest) -> Ticket:
    """Get a ticket for an export. For a minute, a GET with `?ticket=` downloads it without a key."""
    return Ticket(tickets.issue(request.state.caller.secret, body.path))
