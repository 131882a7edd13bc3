"""Encodings on disk, shared by every process: raw numbers in SQLite, under a digest of all that they depend on.

The cache only saves time, so one that is damaged, locked or read-only is passed over.
"""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from salf.cache import cache_folder
from salf.programs.screen.ngrams import Floats

_WAIT_SECONDS = 10


def recall(keys: Sequence[bytes], width: int) -> dict[bytes, Floats]:
    found: dict[bytes, Floats] = {}
    address = f"{_path().absolute().as_uri()}?mode=rw"  # opens no file that is not there
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, timeout=_WAIT_SECONDS, uri=True)) as database:
        for key in keys:
            row = database.execute("SELECT vector FROM encodings WHERE key = ?", (key,)).fetchone()
            if row and isinstance(row[0], bytes) and len(row[0]) == 4 * width:
                vector = np.frombuffer(row[0], dtype="<f4")
                if np.isfinite(vector).all():
                    found[key] = vector
    return found


def store(vectors: Mapping[bytes, Floats]) -> None:
    with suppress(OSError, sqlite3.Error):
        _path().parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(_path(), timeout=_WAIT_SECONDS)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS encodings (key BLOB PRIMARY KEY, vector BLOB)")
            rows = [(key, vector.astype("<f4").tobytes()) for key, vector in vectors.items()]
            database.executemany("INSERT OR REPLACE INTO encodings VALUES (?, ?)", rows)


def _path() -> Path:
    return cache_folder("screen-1") / "encodings.sqlite"
