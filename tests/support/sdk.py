"""The published `decimalai` SDK in a process of its own, with nowhere to call but loopback."""

import subprocess
import sys
from textwrap import dedent

from tests.support.server import clean_environment


class Sdk:
    def __init__(self, server, folder, model):
        self.folder = folder
        self.model = model
        self._env = clean_environment(
            HOME=str(folder),
            DECIMAL_BASE_URL=server.url,
            DECIMAL_API_KEY=server.key,
            OPENAI_BASE_URL=f"{model.url}/v1",
            OPENAI_API_KEY="scripted",
            LANGSMITH_TRACING="false",
            DO_NOT_TRACK="1",
        )

    def python(self, script):
        return self._run("-c", dedent(script))

    def cli(self, *arguments, code=0):
        return self._run("-m", "decimalai.cli", *map(str, arguments), code=code)

    def _run(self, *arguments, code=0):
        ended = subprocess.run(
            [sys.executable, *arguments],
            env=self._env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert ended.returncode == code, ended.stdout + ended.stderr
        self.warnings = ended.stderr
        return ended.stdout
