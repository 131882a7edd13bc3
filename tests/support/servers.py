"""Runs a server of ours as a process, on loopback."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from salf.experiments.tracking.ui import free_port

SCRIPTS = Path(sys.executable).parent


@contextmanager
def serving(script, *arguments, cwd, env=None):
    """The address of `script ARGUMENTS --port N`, once it answers."""
    port = free_port(0)
    url = f"http://127.0.0.1:{port}"
    environment = {**os.environ, "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}", **(env or {})}
    command = [SCRIPTS / script, *arguments, "--port", str(port)]
    with subprocess.Popen(command, cwd=cwd, env=environment, start_new_session=True) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None, "the server ended"
                with suppress(httpx.TransportError):
                    httpx.get(f"{url}/health", trust_env=False)
                    break
                time.sleep(0.1)
            yield url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
