"""The exceptions that the service, the client and the command line share, and each error code's status."""

STATUS_OF_CODE = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "experiment_not_found": 404,
    "arm_not_found": 404,
    "decision_not_found": 404,
    "exclusion_not_found": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "experiment_exists": 409,
    "arm_exists": 409,
    "arm_in_use": 409,
    "arm_removed": 409,
    "no_eligible_arm": 409,
    "reward_conflict": 409,
    "experiment_changed": 409,
    "mixed_ranges": 409,
    "cursor_expired": 410,
    "too_large": 413,
    "invalid_request": 422,
    "unknown_arm": 422,
    "reward_out_of_range": 422,
    "internal_error": 500,
    "unavailable": 503,
}


class PolyarmError(Exception):
    """The base of every error that Polyarm raises. Its message is one line, fit to show a user."""


class ApiError(PolyarmError):
    """A request that the service refused: `code` is stable, and `detail` says what to change."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code = code
        self.detail = detail
        self.status = status or STATUS_OF_CODE[code]

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.code})"


class UnreachableError(PolyarmError):
    """The service gave no answer in time. The request may have been applied."""
