"""Signing in behind nginx, which ends the TLS."""

import socket
import subprocess

import pytest
import trustme
from playwright.sync_api import expect

from tests.support.browser import IN_A_BROWSER, follow
from tests.support.needs import needs
from tests.support.posted import a_run, post
from tests.support.server import eventually

pytestmark = [*IN_A_BROWSER, needs("nginx", "to test the dashboard behind a proxy")]

# With nginx's defaults, the server is told neither the host nor the scheme that the browser used.
_CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem;
    location / {{ proxy_pass {url}; }}
  }}
}}
"""


@pytest.fixture
def proxy(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    (tmp_path / "nginx.conf").write_text(_CONFIG.format(port=port, url=server.url))

    def listens():
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            eventually(listens)
            yield f"https://127.0.0.1:{port}"
        finally:
            nginx.terminate()


def test_signing_in_annotating_and_signing_out(browser, team, proxy):
    run = post(team, a_run())
    with browser.new_context(ignore_https_errors=True) as context:
        (page := context.new_page()).goto(f"{proxy}/traces/{run}?tab=annotations")
        page.get_by_label("API key").fill(team.key)
        follow(page.get_by_role("button", name="Sign in"))
        assert [each["secure"] for each in context.cookies() if each["httpOnly"]] == [True]
        page.get_by_label("Notes").fill("Seen")
        follow(page.get_by_role("button", name="Save"))
        expect(page.locator("article pre")).to_have_text("Seen")
        follow(page.get_by_role("link", name="Sources"))
        expect(page.locator("main")).to_contain_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={proxy}\n")
        follow(page.get_by_role("button", name="Sign out"))
        expect(page).to_have_url(f"{proxy}/sign-in")
