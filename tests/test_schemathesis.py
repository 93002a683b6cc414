"""Requests made up from the OpenAPI document, valid and not."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_workspaces import fill

pytestmark = pytest.mark.slow

EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "10")


def test_no_request_gets_a_500_and_every_reply_follows_the_schema(own_server, tmp_path):
    team = own_server.new_workspace()
    names = fill(team)
    # Most requests name things that exist, or they would all end at a 404.
    known = "\n".join(f'"path.{name}" = {{ dictionary = "{name}", probability = 0.8 }}' for name in names)
    dictionaries = "\n".join(f'[dictionaries.{name}]\nvalues = ["{value}"]' for name, value in names.items())
    settings = f'{dictionaries}\n[parameters]\n"header.X-Workspace-Id" = "{team.workspace}"\n{known}\n'
    (tmp_path / "schemathesis.toml").write_text(settings)
    command = [
        Path(sys.executable).with_name("schemathesis"), "run", f"{team.url}/openapi.json",
        "--header", f"Authorization: Bearer {team.key}",
        "--checks", "not_a_server_error,response_schema_conformance,status_code_conformance",
        "--max-examples", EXAMPLES, "--seed", "1", "--phases", "coverage,fuzzing",
        # It would revoke its own key, and delete the run that the other requests name.
        "--exclude-operation-id", "revoke_key", "--exclude-operation-id", "delete_trace",
        "--generation-database", "none", "--suppress-health-check", "all",
    ]  # fmt: skip
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1800)
    assert ended.returncode == 0, re.sub(r"(?m)^(.{200}).+", r"\1", ended.stdout)[-20_000:]
    assert " ERROR " not in own_server.log
