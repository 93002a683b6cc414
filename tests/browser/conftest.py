import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, sign_in
from tests.support.inbox import Inbox
from tests.support.server import Server

expect.set_options(timeout=20_000)


@pytest.fixture
def model(providers):
    providers.reset()
    return providers


@pytest.fixture(scope="package")
def inbox():
    with Inbox() as running:
        yield running


@pytest.fixture(scope="package")
def server(tmp_path_factory, providers, inbox):
    with Server(tmp_path_factory.mktemp("browser") / "data", *inbox.flags, env=providers.env) as running:
        yield running
        assert running.log == ""


@pytest.fixture(scope="package")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def zone():
    return "UTC"


@pytest.fixture
def page(browser, team, zone):
    """Signed in. No page may log an error, break its policy or ask another host for anything."""
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(base_url=team.url, permissions=permissions, timezone_id=zone) as context:
        context.set_default_timeout(20_000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda entry: entry.type == "error" and faults.append(entry.text))
        page.on(
            "request", lambda request: request.url.startswith(f"{team.url}/") or faults.append(request.url)
        )
        sign_in(page, team)
        yield page
        assert faults == []
