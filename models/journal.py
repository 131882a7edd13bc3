"""Every answer of a run, on disk as soon as it arrives. A run resumes by starting again and replaying these."""

import json
import os
import sqlite3
import threading
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from dspy._vendor.lm15.serde import response_from_dict, response_to_dict
from dspy.lm15 import Response

from salf.errors import SalfError
from salf.models.in_flight import InFlight, left_in_flight
from salf.models.meter import Charge

JOURNAL_FILE = "calls.sqlite"
_IN_FLIGHT_FILE = ".in-flight"
_SPARE_BYTES = 2 << 20
_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA user_version = 1;
    CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, response TEXT, tokens INTEGER, cost REAL);
    CREATE TABLE IF NOT EXISTS unsettled (cost REAL);
    CREATE TABLE IF NOT EXISTS invocations (tokens_requested INTEGER);
"""


class Journal:
    def __init__(self, folder: Path) -> None:
        self._lock = threading.Lock()
        self._disk_full = False
        # Given up when the disk fills, to make room for the answers that are already paid for.
        self._spare = folder / ".spare"
        self._spare.write_bytes(os.urandom(_SPARE_BYTES))
        self._db = _connect(folder)
        # A new request must not queue for the database: SQLite lets go of the interpreter, and threads pile up.
        self._keys = {key for (key,) in self._db.execute("SELECT key FROM answers")}
        self._unreplayed = self._keys.copy()
        self.write_off(left_in_flight(folder / _IN_FLIGHT_FILE))
        self._in_flight = InFlight(folder / _IN_FLIGHT_FILE)

    def spent(self) -> Charge:
        """Calls that were in flight at a crash count as billed in full: the cap must hold even if they were."""
        with self._lock:
            tokens, cost = self._db.execute("SELECT total(tokens), total(cost) FROM answers").fetchone()
            (unsettled,) = self._db.execute("SELECT total(cost) FROM unsettled").fetchone()
        return Charge(int(tokens), cost + unsettled)

    def find(self, key: str) -> tuple[Response, int, bool] | None:
        """The stored answer, its tokens, and whether this is its first replay from an earlier invocation."""
        if key not in self._keys:
            return None
        with self._lock:
            row = self._db.execute("SELECT response, tokens FROM answers WHERE key = ?", (key,)).fetchone()
            replayed = key in self._unreplayed
            self._unreplayed.discard(key)
        return response_from_dict(json.loads(row[0])), row[1], replayed

    def calling(self, most_cost: float) -> AbstractContextManager[None]:
        """Around a call and the storing of its answer."""
        if self._disk_full:
            raise SalfError(self._full_message())
        return self._in_flight.holding(most_cost)

    def write_off(self, cost: float) -> None:
        """Money that a server may have billed for an answer that never arrived."""
        if cost:
            self._write("INSERT INTO unsettled VALUES (?)", cost)

    def store(self, key: str, response: Response, used: Charge) -> None:
        self._write("INSERT INTO answers VALUES (?, ?, ?, ?)", key, json.dumps(response_to_dict(response)), *used)
        self._keys.add(key)

    def most_requested(self) -> int:
        """The furthest that any invocation got, in tokens, repeated requests included."""
        with self._lock:
            return int(self._db.execute("SELECT max(tokens_requested) FROM invocations").fetchone()[0] or 0)

    def close(self, tokens_requested: int = 0) -> None:
        self._in_flight.close()
        with self._lock:
            self._spare.unlink(missing_ok=True)
            with suppress(sqlite3.OperationalError):
                self._db.execute("INSERT INTO invocations VALUES (?)", (tokens_requested,))
            self._db.close()

    def _write(self, statement: str, *values: object) -> None:
        with self._lock:
            try:
                self._db.execute(statement, values)
                return
            except sqlite3.OperationalError:
                self._disk_full = True
                self._spare.unlink(missing_ok=True)
            try:
                self._db.execute(statement, values)
            except sqlite3.OperationalError as error:
                raise SalfError(self._full_message()) from error

    def _full_message(self) -> str:
        return f"cannot write to {self._spare.parent}: is the disk full? Make room and repeat the command to resume"


def has_answers(folder: Path) -> bool:
    if not (folder / JOURNAL_FILE).exists():
        return False
    with closing(_connect(folder)) as db:
        return db.execute("SELECT 1 FROM answers").fetchone() is not None


def _connect(folder: Path) -> sqlite3.Connection:
    try:
        db = sqlite3.connect(folder / JOURNAL_FILE, check_same_thread=False, isolation_level=None)
        db.executescript(_SCHEMA)
    except sqlite3.Error as error:
        raise SalfError(f"cannot open the stored answers in {folder / JOURNAL_FILE}: {error}") from None
    return db
