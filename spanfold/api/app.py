"""The FastAPI application: the API, the health check and the metrics."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

from spanfold.api import (
    agents,
    alerts,
    analysis,
    annotations,
    datasets,
    evaluations,
    evaluators,
    experiments,
    insights,
    jaeger,
    keys,
    langfuse,
    langfuse_media,
    manifests,
    mappings,
    operations,
    posting,
    prompts,
    releases,
    sessions,
    skills,
    sources,
    traces,
)
from spanfold.api.departures import WatchForDepartures
from spanfold.errors import InvalidError, RefusalError
from spanfold.features import Features
from spanfold.model.posted import PostedRuns
from spanfold.model.schema import problems
from spanfold.receiver.http import address_of
from spanfold.receiver.refusals import http_headers, http_status, log_cause


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the shapes of the bodies that FastAPI does not read itself."""
        document = super().openapi()
        _, posted = models_json_schema(
            [(PostedRuns, "validation")], ref_template="#/components/schemas/{model}"
        )
        document["components"]["schemas"] |= posted["$defs"]
        return document


def create_app(features: Features) -> FastAPI:
    app = _Application(
        title="Spanfold",
        summary="Agent runs, folded from OpenTelemetry spans.",
        version=version("spanfold"),
        docs_url=None,
        redoc_url=None,
        # Started from a shell with the agent's OTEL_* variables, we would trace our own ingest into itself.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.features = features
    app.add_middleware(WatchForDepartures)
    for module in (
        traces,
        analysis,
        insights,
        posting,
        evaluations,
        annotations,
        evaluators,
        datasets,
        releases,
        alerts,
        sessions,
        sources,
        mappings,
        agents,
        manifests,
        prompts,
        skills,
        experiments,
        keys,
        operations,
        langfuse_media,
        langfuse,
        jaeger,
    ):
        # `include_router` would build each route a second time, and make the first requests wait for it.
        app.router.routes += module.router.routes

    # FastAPI's own page runs a CDN's script, which could use the dashboard's cookie.
    app.mount("/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))

    @app.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        return get_swagger_ui_html(
            openapi_url="/openapi.json",
            title="Spanfold's API",
            swagger_js_url="/swagger/swagger-ui-bundle.js",
            swagger_css_url="/swagger/swagger-ui.css",
            swagger_favicon_url="/swagger/favicon-32x32.png",
        )

    @app.get("/healthz", tags=["operations"])
    async def health() -> dict[str, str]:
        """200 once requests can be served. Needs no key."""
        return {"status": "ok"}

    @app.get("/metrics", tags=["operations"], response_class=Response)
    async def prometheus_metrics() -> Response:
        """Counters and gauges for Prometheus. Holds no user data, and needs no key."""
        return Response(
            generate_latest(features.pipeline.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )

    @app.exception_handler(RefusalError)
    async def refused(request: Request, error: RefusalError) -> Response:
        log_cause(error)
        if request.scope.get("route") in posting.router.routes:
            features.refusals.note(error, "API", request.headers, address_of(request))
        detail = (
            problems([{"loc": error.place, "msg": str(error), "type": "value_error"}])
            if isinstance(error, InvalidError)
            else str(error)
        )
        return JSONResponse({"detail": detail}, http_status(error), http_headers(error))

    @app.exception_handler(HTTPException)
    async def not_served(request: Request, error: HTTPException) -> Response:
        """The SDK has commands for all of DecimalAI's platform, and shows this to whoever runs one."""
        if error.status_code in (404, 405) and (path := request.url.path).startswith("/api/"):
            detail = (
                f"Spanfold does not offer {request.method} {path[:200]}. The routes that it has are at /docs"
            )
            error = HTTPException(error.status_code, detail, error.headers)
        return await http_exception_handler(request, error)

    @app.exception_handler(RequestValidationError)
    async def invalid_request(_: Request, invalid: RequestValidationError) -> Response:
        return JSONResponse({"detail": problems(invalid.errors())}, http_status(InvalidError("")))

    return app
