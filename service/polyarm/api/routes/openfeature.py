"""The endpoints of OpenFeature's remote evaluation protocol, OFREP. Evaluating a flag is a select."""

from typing import Annotated, Any, cast

from fastapi import Depends, Path, Query, Response
from fastapi.security import APIKeyHeader
from pydantic import ValidationError
from pydantic_core import to_json

from polyarm.api.access import allow
from polyarm.api.fast_path import fast
from polyarm.api.problems import as_api_error, failing_as, failure_response
from polyarm.api.routes.items import single_result
from polyarm.api.routes.routing import RunningEngine, guarded_router
from polyarm.engine import Engine
from polyarm.errors import ApiError
from polyarm.schemas.decisions import SelectRequest
from polyarm.schemas.ofrep import (
    BulkEvaluationRequest,
    ErrorCode,
    Evaluated,
    EvaluationFailure,
    EvaluationRequest,
    FlagFailure,
    FlagMetadata,
    Flags,
    FlagSelect,
)
from polyarm.schemas.replies import Decision, PinnedDecision

router = guarded_router("OpenFeature")
router.responses = {}  # OFREP has its own format for errors
router.dependencies.append(Depends(APIKeyHeader(name="X-API-Key", auto_error=False)))


class _TargetingKeyMissingError(ApiError):
    def __init__(self) -> None:
        super().__init__(
            "invalid_request", "Give a targetingKey, or each refresh of the flags would be a new visitor."
        )


def _failures(model: type) -> dict[int | str, dict[str, Any]]:
    return {status: {"description": "Not evaluated", "model": model} for status in ("4XX", 503)}


def _cache_hints(
    etag: Annotated[str, Query(alias="flagConfigEtag")] = "",
    last_modified: Annotated[str, Query(alias="flagConfigLastModified")] = "",
) -> None:
    """Accept the cache hints that OFREP lets a provider send. Nothing is cached, so they are ignored."""


def _code(error: Exception) -> ErrorCode:
    if isinstance(error, _TargetingKeyMissingError):
        return "TARGETING_KEY_MISSING"
    if isinstance(error, ValidationError):
        return "PARSE_ERROR" if error.errors()[0]["type"] == "json_invalid" else "INVALID_CONTEXT"
    return "FLAG_NOT_FOUND" if as_api_error(error).code == "experiment_not_found" else "GENERAL"


def _failure(error: Exception, key: str | None = None) -> EvaluationFailure:
    code, details = _code(error), as_api_error(error).detail
    return EvaluationFailure(code, details) if key is None else FlagFailure(code, details, key)


def _failure_response(error: Exception, key: str | None = None) -> Response:
    status = as_api_error(error).status
    status = 400 if status in (409, 422) else status  # OFREP has neither 409 nor 422
    return failure_response(to_json(_failure(error, key)), status, "application/json")


@router.post("/ofrep/v1/evaluate/flags/{key:path}", responses=_failures(FlagFailure))
@allow("app")
@failing_as(_failure_response)
@fast
async def evaluate_flag(
    engine: RunningEngine,
    key: Annotated[str, Path(description="The experiment's id", examples=["cta"])],
    body: EvaluationRequest,
) -> Evaluated:
    """Evaluate a flag by making a select. `targetingKey` is the key; other attributes are the context."""
    return await evaluate_one(engine, key, body.context.as_select(FlagSelect))


@router.post(
    "/ofrep/v1/evaluate/flags", responses=_failures(EvaluationFailure), dependencies=[Depends(_cache_hints)]
)
@allow("app")
@failing_as(_failure_response)
@fast
async def evaluate_flags(engine: RunningEngine, body: BulkEvaluationRequest) -> Flags:
    """Evaluate several flags by making a select in each experiment that the context's `experiments` lists.

    Other experiments are left out, since a select would count an arm that the visitor never saw. It needs a
    `targetingKey`, since providers repeat this call whenever the visitor returns to the page.
    """
    return await evaluate_many(engine, body.context.experiments, body.context.as_select(FlagSelect))


async def evaluate_one(engine: Engine, id: str, select: SelectRequest) -> Evaluated:
    return _evaluated(id, cast(Decision, single_result(await engine.writer.serve([(id, select)]))))


async def evaluate_many(engine: Engine, named: list[str], select: SelectRequest) -> Flags:
    # A provider may start before the page has set any context, and then nothing is selected.
    if named and not select.key:
        raise _TargetingKeyMissingError
    ids = list(dict.fromkeys(named))
    results = await engine.writer.serve_many([(id, select) for id in ids])
    flags = Flags([])
    for id, result in zip(ids, results, strict=True):
        if not isinstance(result, ApiError):
            flags.flags.append(_evaluated(id, cast(Decision, result)))
        elif result.code == "unavailable":  # fail the whole request, so that a provider keeps its old values
            raise result
        else:
            flags.flags.append(FlagFailure(_code(result), result.detail, id))
    return flags


def _evaluated(id: str, decision: Decision) -> Evaluated:
    value = decision.arm if decision.payload is None else decision.payload
    metadata = FlagMetadata(cast(str, decision.decision_id))
    return Evaluated(
        id, value, decision.arm, "STATIC" if type(decision) is PinnedDecision else "SPLIT", metadata
    )
