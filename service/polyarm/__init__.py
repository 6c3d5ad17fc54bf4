"""Polyarm, a service for multi-armed bandits. This module exports its clients, their types and `evaluate`."""

# The lazy names load on first use, so that `polyarm --help` does not wait for httpx and pydantic.
from polyarm.errors import ApiError, PolyarmError, UnreachableError
lazy from polyarm.client import AsyncClient, Client, PartialBatchError
lazy from polyarm.evaluation.outcomes import CannotTellError, Evaluation
lazy from polyarm.evaluation.replay import evaluate
lazy from polyarm.evaluation.rules import Rules
lazy from polyarm.files.log import read_log
lazy from polyarm.schemas.replies import (
    Aliased,
    Arm,
    ArmHistory,
    ChangedArm,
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
lazy from polyarm.schemas.settings_types import EndDefinition, RewardDefinition

__version__ = "0.3.0"

__all__ = [
    "Aliased",
    "ApiError",
    "Arm",
    "ArmHistory",
    "AsyncClient",
    "CannotTellError",
    "ChangedArm",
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
