"""The FastAPI application: the API, the health check and the metrics."""

import logging
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from spanfold.api.traces import traces_router
from spanfold.errors import TooLargeError, UnauthenticatedError, UnavailableError
from spanfold.keys import Keyring
from spanfold.metrics import Metrics
from spanfold.storage.database import Database
from spanfold.storage.records import RecordStore
from spanfold.storage.runs import RunStore

logger = logging.getLogger(__name__)


def create_app(database: Database, keyring: Keyring, metrics: Metrics) -> FastAPI:
    app = FastAPI(
        title="Spanfold",
        summary="Agent runs, folded from OpenTelemetry spans.",
        version=version("spanfold"),
        redoc_url=None,
        # Started from a shell with the agent's OTEL_* variables, we would trace our own ingest into itself.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.keyring = keyring
    app.include_router(traces_router(RecordStore(database), RunStore(database)))

    @app.get("/healthz", tags=["operations"])
    async def health() -> dict[str, str]:
        """200 once requests can be served. Needs no key."""
        return {"status": "ok"}

    @app.get("/metrics", tags=["operations"], response_class=Response)
    async def prometheus_metrics() -> Response:
        """Counters and gauges for Prometheus. Holds no user data, and needs no key."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(UnauthenticatedError)
    async def unauthenticated(_: Request, error: UnauthenticatedError) -> Response:
        return JSONResponse({"detail": str(error)}, 401, {"WWW-Authenticate": "Bearer"})

    @app.exception_handler(TooLargeError)
    async def too_large(_: Request, error: TooLargeError) -> Response:
        advice = "read the run with include_content=false, and its spans one at a time"
        return JSONResponse({"detail": f"{error}: {advice}"}, 413)

    @app.exception_handler(UnavailableError)
    async def unavailable(_: Request, error: UnavailableError) -> Response:
        logger.error("could not answer a request: %s", error.__cause__ or error)
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})

    return app
