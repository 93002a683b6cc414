"""Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.support.needs import needs

IN_A_BROWSER = [pytest.mark.slow, needs("chromium", "to test the dashboard in a browser")]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        # Chromium looks up its maker's hosts at every start.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def follow(locator):
    """Click, and wait for the next page's scripts too: its text shows before they have run."""
    with locator.page.expect_event("load"):
        locator.click()


def sign_in(page, server):
    page.goto(f"{server.url}/sign-in")
    page.get_by_label("API key").fill(server.key)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/traces*")
