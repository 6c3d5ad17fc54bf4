"""Polyarm, a service for multi-armed bandits. This module exports its clients, their types and `evaluate`."""

from importlib import import_module
from typing import TYPE_CHECKING

from polyarm.errors import ApiError, PolyarmError, UnreachableError

__version__ = "0.3.0"

if TYPE_CHECKING:
    from polyarm.client import AsyncClient, Client, PartialBatchError
    from polyarm.evaluation.outcomes import CannotTellError, Evaluation
    from polyarm.evaluation.replay import evaluate
    from polyarm.evaluation.rules import Rules
    from polyarm.files.log import read_log
    from polyarm.schemas.replies import (
        Aliased,
        Arm,
        ArmHistory,
        ChangedDecision,
        ContextField,
        ContextFindings,
        Decision,
        Experiment,
        ExperimentPage,
        Failure,
        Gain,
        LoggedDecision,
        Period,
        PeriodArm,
        Preview,
        PreviewArm,
        Problem,
        RankedDecision,
        Ranking,
        Receipt,
        Report,
        ReportArm,
        Revision,
        RevisionPage,
        Segment,
        Timeline,
        TotalGain,
    )
    from polyarm.schemas.settings_types import EndDefinition, RewardDefinition
else:
    # Any other name is in `schemas.replies`.
    _MODULE_OF = {
        "AsyncClient": "client",
        "Client": "client",
        "Evaluation": "evaluation.outcomes",
        "Rules": "evaluation.rules",
        "evaluate": "evaluation.replay",
        "read_log": "files.log",
        "PartialBatchError": "client",
        "CannotTellError": "evaluation.outcomes",
        "EndDefinition": "schemas.settings_types",
        "RewardDefinition": "schemas.settings_types",
    }

    def __getattr__(name: str) -> object:
        """Import a name on first use, so that `polyarm --help` does not wait for httpx and pydantic."""
        if name not in __all__:
            raise AttributeError(f"module 'polyarm' has no attribute {name!r}")
        return getattr(import_module(f"polyarm.{_MODULE_OF.get(name, 'schemas.replies')}"), name)


__all__ = [
    "Aliased",
    "ApiError",
    "Arm",
    "ArmHistory",
    "AsyncClient",
    "CannotTellError",
    "ChangedDecision",
    "Client",
    "ContextField",
    "ContextFindings",
    "Decision",
    "EndDefinition",
    "Evaluation",
    "Experiment",
    "ExperimentPage",
    "Failure",
    "Gain",
    "LoggedDecision",
    "PartialBatchError",
    "Period",
    "PeriodArm",
    "PolyarmError",
    "Preview",
    "PreviewArm",
    "Problem",
    "RankedDecision",
    "Ranking",
    "Receipt",
    "Report",
    "ReportArm",
    "Revision",
    "RevisionPage",
    "RewardDefinition",
    "Rules",
    "Segment",
    "Timeline",
    "TotalGain",
    "UnreachableError",
    "evaluate",
    "read_log",
]
