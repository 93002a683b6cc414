"""Runs a script with the published Langfuse SDK."""

import os
import subprocess
import sys
from textwrap import dedent

# Set this to the Python of an environment with version 3 or 4 of the SDK to test that one.
PYTHON = os.environ.get("SPANFOLD_TEST_LANGFUSE_PYTHON", sys.executable)


def run_sdk(key, url, folder, script, **variables):
    env = {
        "HOME": str(folder),
        "LANGFUSE_BASE_URL": url,
        "LANGFUSE_PUBLIC_KEY": "pk-lf-anything",
        "LANGFUSE_SECRET_KEY": key,
    }
    program = f"from langfuse import get_client\nlangfuse = get_client()\n{dedent(script)}\nlangfuse.flush()"
    ended = subprocess.run(
        [PYTHON, "-c", program], env=env | variables, cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.split(), ended.stderr
