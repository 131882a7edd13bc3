"""Where a run is tracked: a database inside its folder, unless MLFLOW_TRACKING_URI names another place."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from salf.files import write_atomically

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|(?<=[^\s?])\?\S*=\S*")
_LOCATIONS = {"experiments": "artifact_location", "runs": "artifact_uri", "logged_models": "artifact_location"}


class TrackingFolder:
    """The files that tracking keeps under a run's folder."""

    def __init__(self, run_folder: Path) -> None:
        self.run_folder = run_folder.resolve()
        self.path = self.run_folder / "tracking"
        self.plan = self.path / "plan.json"
        self.lock = self.path / "lock"
        self.database = self.path / "mlflow.db"
        self.artifacts = self.path / "artifacts"
        # SQLAlchemy would read these two characters as parts of a URL, and open a file outside the folder.
        self.embedded_uri = "sqlite:///" + str(self.database).replace("%", "%25").replace("?", "%3F")

    @property
    def uri(self) -> str:
        return os.environ.get("MLFLOW_TRACKING_URI") or self.embedded_uri

    def prepare_database(self) -> None:
        """Create the embedded database, or point its artifact paths here if the folder was moved or copied."""
        # Merely opening a missing database, as any SQLite client does, leaves an empty file.
        if self.database.exists() and self.database.stat().st_size:
            self._relocate()
            return
        from mlflow import MlflowClient

        # MLflow's migrations are no transaction: a database whose creation was killed can never be opened.
        with TemporaryDirectory() as scratch:
            draft = Path(scratch, "mlflow.db")
            MlflowClient(f"sqlite:///{draft}")
            write_atomically(self.database, draft.read_bytes())

    def _relocate(self) -> None:
        # MLflow stores absolute locations and has no call that changes them.
        with closing(sqlite3.connect(self.database)) as database, database:
            ours = database.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 1").fetchone()
            new = self.artifacts.as_uri()
            if ours and ours[0] != new:
                for table, column in _LOCATIONS.items():
                    database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (ours[0], new))


def without_credentials(text: str) -> str:
    """`text` without the user, password and query of any address in it."""
    return _CREDENTIALS.sub("", text)
