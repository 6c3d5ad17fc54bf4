"""Polyarm: online arm selection as a service. Here are its clients, with their errors and reply types."""

from importlib import import_module
from typing import TYPE_CHECKING

from polyarm.errors import ApiError, PolyarmError, UnreachableError

__version__ = "0.2.0"

if TYPE_CHECKING:
    from polyarm.client import AsyncClient, Client
    from polyarm.schemas.replies import (
        Aliased,
        Arm,
        ArmHistory,
        Decision,
        Experiment,
        ExperimentPage,
        Failure,
        LoggedDecision,
        Period,
        PeriodArm,
        Problem,
        Receipt,
        Report,
        ReportArm,
        RewardDefinition,
        Timeline,
    )
else:

    def __getattr__(name: str) -> object:
        """Imports on first use, so that `polyarm --help` does not wait for httpx and pydantic."""
        if name not in __all__:
            raise AttributeError(f"module 'polyarm' has no attribute {name!r}")
        return getattr(
            import_module("polyarm.client" if name.endswith("Client") else "polyarm.schemas.replies"), name
        )


__all__ = [
    "Aliased",
    "ApiError",
    "Arm",
    "ArmHistory",
    "AsyncClient",
    "Client",
    "Decision",
    "Experiment",
    "ExperimentPage",
    "Failure",
    "LoggedDecision",
    "Period",
    "PeriodArm",
    "PolyarmError",
    "Problem",
    "Receipt",
    "Report",
    "ReportArm",
    "RewardDefinition",
    "Timeline",
    "UnreachableError",
]
