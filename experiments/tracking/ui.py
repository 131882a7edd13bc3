"""MLflow's UI for one run, on loopback."""

import os
import socket
import sys
from pathlib import Path
from typing import NoReturn

from salf.errors import InputError, SalfError
from salf.experiments.tracking.sending import Sender
from salf.experiments.tracking.store import TrackingFolder

HOST = "127.0.0.1"
DEFAULT_PORT = 5000


def free_port(wanted: int | None) -> int:
    """`wanted`; without one, MLflow's usual port, or any other if that is taken."""
    try:
        with socket.create_server((HOST, DEFAULT_PORT if wanted is None else wanted)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        if wanted is None:
            return free_port(0)
        raise InputError(f"cannot listen on port {wanted} ({error}): choose another with --port") from None


def prepare_ui(folder: Path) -> TrackingFolder:
    """Bring the folder's own database up to date, also where the run was tracked on a server or the folder moved."""
    place = TrackingFolder(folder)
    if not place.plan.is_file():
        raise InputError(f"{folder} holds no run: give the --out folder of a compile, compare, stress or study")
    if notices := Sender(folder, embedded=True).finish():
        raise SalfError(notices[0])
    return place


def become_server(place: TrackingFolder, port: int) -> NoReturn:
    """Replace this process by MLflow's, so that signals reach it and nothing is left behind."""
    options = ["--backend-store-uri", place.embedded_uri, "--default-artifact-root", place.artifacts.as_uri()]
    options += ["--no-serve-artifacts", "--host", HOST, "--port", str(port)]
    options += ["--workers", "1", "--uvicorn-opts", "--log-level warning"]
    # Settings meant for another MLflow server could name other stores or switch off the checks of Host and Origin.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    environment |= {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        # The job runner starts several more processes, which viewing does not need.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        # MLflow starts `python -m uvicorn`, which would import from the working directory: maybe someone else's run.
        "PYTHONSAFEPATH": "1",
    }
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
