"""The parameters that the endpoints which edit an experiment share."""

from typing import Annotated

from fastapi import Depends, Query

from polyarm.api.routes.routing import CallerName
from polyarm.experiments.revising import Editor


async def _editor(
    name: CallerName,
    if_revision: Annotated[
        int | None, Query(ge=0, description="Refuse unless the experiment's `revision` is still this")
    ] = None,
) -> Editor:
    return Editor(name, if_revision)


CurrentEditor = Annotated[Editor, Depends(_editor)]
DryRun = Annotated[bool, Query(description="Only say what would be done")]
