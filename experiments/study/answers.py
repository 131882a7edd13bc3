"""People's answers, on disk before they are acknowledged, in the form that `salf study analyze` reads."""

import json
import os
import threading
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType

from filelock import FileLock, Timeout

from salf.errors import InputError
from salf.experiments.study.plan import RATINGS_FILE, Study


class AnswerStore:
    """An append-only file of one answer a line. One process at a time holds it; its threads may share it."""

    def __init__(self, study: Study) -> None:
        self._packets = study.plan.packets
        self._path = study.folder / RATINGS_FILE
        self._owner = FileLock(study.folder / ".serving", thread_local=False)
        self._writing = threading.Lock()
        self._answered: set[tuple[str, str]] = set()

    def __enter__(self) -> AnswerStore:
        try:
            self._owner.acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"{self._path.parent} is being served already: stop that server first") from error
        try:
            self._answered = _recover(self._path)
        except BaseException:
            self._owner.release()
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._owner.release()

    def next_position(self, rater: str) -> int | None:
        """Where in their packet the rater stands, from 0; None when they have finished."""
        waiting = (n for n, item_id in enumerate(self._packets[rater]) if (rater, item_id) not in self._answered)
        return next(waiting, None)

    def progress(self) -> Counter[str]:
        """Answers by rater."""
        with self._writing:
            return Counter(rater for rater, _ in self._answered)

    def add(self, rater: str, position: int, verdict: str, explanation: str) -> None:
        """Store the answer if it is the one that is due. A double click or a stale tab changes nothing."""
        with self._writing:
            if position != self.next_position(rater):
                return
            item_id = self._packets[rater][position]
            row = {
                "source": "people",
                "rater": rater,
                "item_id": item_id,
                "verdict": verdict,
                "explanation": explanation,
                "answered_at": datetime.now(UTC).isoformat(timespec="seconds"),
            }
            _append(self._path, (json.dumps(row, ensure_ascii=False) + "\n").encode())
            self._answered.add((rater, item_id))


def _append(path: Path, line: bytes) -> None:
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        # A full disk can take half a line, which would spoil the next answer too.
        os.truncate(path, size)
        raise


def _recover(path: Path) -> set[tuple[str, str]]:
    """Who has answered what. Leaves the file ready to be appended to."""
    path.touch()
    content = path.read_bytes()
    lines = content.split(b"\n")
    answered = set()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        is_unfinished = number == len(lines)
        try:
            row = json.loads(line)
            answered.add((row["rater"], row["item_id"]))
        except (ValueError, KeyError, TypeError) as error:
            if not is_unfinished:
                raise InputError(f"{path}, line {number}: this is not an answer: mend or remove the line") from error
            # A crash cut it short, so it was never acknowledged and the rater is asked again.
            os.truncate(path, len(content) - len(line))
        else:
            if is_unfinished:
                _append(path, b"\n")
    return answered
