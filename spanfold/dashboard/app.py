"""Adds the pages and their files to the application."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from spanfold.dashboard import (
    agents,
    alerts,
    annotating,
    datasets,
    evaluators,
    explore,
    failures,
    insights,
    listing,
    playground,
    releases,
    review,
    run,
    sessions,
    settings,
    sign_in,
    sources,
)
from spanfold.dashboard.rendering import STATIC

_PAGES = (
    sign_in,
    listing,
    run,
    annotating,
    sessions,
    review,
    releases,
    agents,
    evaluators,
    datasets,
    alerts,
    explore,
    failures,
    insights,
    sources,
    playground,
    settings,
)


def add_dashboard(app: FastAPI) -> None:
    for module in _PAGES:
        app.router.routes += module.router.routes
    app.mount("/static", StaticFiles(directory=STATIC))
