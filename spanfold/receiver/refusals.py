"""The one place where a failure becomes a status code."""

import logging
from typing import NamedTuple

from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode

from spanfold import errors
from spanfold.metrics import Metrics

logger = logging.getLogger(__name__)

# The Python exporter gives up after ten seconds, so a longer delay would cost it its retries.
RETRY_SECONDS = 1


class Refusal(NamedTuple):
    http_status: int
    grpc_code: StatusCode
    status: status_pb2.Status


_UNAVAILABLE = ("unavailable", 503, StatusCode.UNAVAILABLE)
_CODES: dict[type, tuple[str, int, StatusCode]] = {
    errors.BadDataError: ("bad_data", 400, StatusCode.INVALID_ARGUMENT),
    errors.UnauthenticatedError: ("unauthenticated", 401, StatusCode.UNAUTHENTICATED),
    errors.ForbiddenError: ("forbidden", 403, StatusCode.PERMISSION_DENIED),
    errors.NotFoundError: ("not_found", 404, StatusCode.NOT_FOUND),
    errors.ConflictError: ("conflict", 409, StatusCode.ALREADY_EXISTS),
    errors.TooLargeError: ("too_large", 413, StatusCode.RESOURCE_EXHAUSTED),
    errors.UnsupportedEncodingError: ("unsupported_encoding", 415, StatusCode.INVALID_ARGUMENT),
    errors.InvalidError: ("invalid", 422, StatusCode.INVALID_ARGUMENT),
    errors.TooFrequentError: ("too_frequent", 429, StatusCode.RESOURCE_EXHAUSTED),
    errors.UnavailableError: _UNAVAILABLE,
}


def http_status(error: Exception) -> int:
    return _CODES.get(type(error), _UNAVAILABLE)[1]


def log_cause(error: Exception) -> None:
    """The store's own words may quote paths and SQL, so they go to the log and not to the caller."""
    if isinstance(error, errors.UnavailableError) and error.__cause__:
        logger.error("could not answer a request: %s", error.__cause__)


def http_headers(error: Exception) -> dict[str, str]:
    headers = {
        401: {"WWW-Authenticate": "Bearer"},
        429: {"Retry-After": "60"},
        503: {"Retry-After": str(RETRY_SECONDS)},
    }
    cause = {errors.CAUSE_HEADER: "disk_full"} if isinstance(error, errors.DiskFullError) else {}
    return headers.get(http_status(error), {}) | cause


def refuse(error: Exception, metrics: Metrics) -> Refusal:
    """A failure that we did not foresee is retryable: clients drop a batch that gets a 500."""
    if not isinstance(error, errors.RefusalError):
        logger.error("unexpected failure while receiving a request", exc_info=error)
        error = errors.UnavailableError("the server failed; try again")
    reason, status_code, grpc_code = _CODES.get(type(error), _UNAVAILABLE)
    metrics.refused.labels(reason).inc()
    status = status_pb2.Status(code=grpc_code.value[0], message=str(error))
    if grpc_code is StatusCode.UNAVAILABLE:
        status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": RETRY_SECONDS}))
    elif status_code == 400:
        status.details.add().Pack(
            error_details_pb2.BadRequest(field_violations=[{"description": str(error)}])
        )
    return Refusal(status_code, grpc_code, status)
