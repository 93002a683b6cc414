"""Adds the pages and their files to the application."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from spanfold.dashboard import agents, listing, playground, run, sessions, settings, sign_in
from spanfold.dashboard.rendering import STATIC


def add_dashboard(app: FastAPI) -> None:
    for module in (sign_in, listing, run, sessions, agents, playground, settings):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=STATIC))
