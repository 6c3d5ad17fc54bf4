"""Tickets, which let a browser download an export by a plain link that cannot carry a key."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import ConfigDict, Field

from polyarm.fields import ID_PATTERN, Input

EXPORT_PATH = rf"^/experiments/{ID_PATTERN.strip('^$')}/decisions\.(csv|jsonl)$"


class TicketRequest(Input):
    model_config = ConfigDict(json_schema_extra={"examples": [{"path": "/experiments/cta/decisions.csv"}]})

    path: Annotated[str, Field(max_length=200, pattern=EXPORT_PATH)]


@dataclass(slots=True)
class Ticket:
    ticket: str
