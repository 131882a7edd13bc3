"""The most that the calls now in flight can cost, kept where it outlives a killed process."""

import mmap
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_DOLLARS = struct.Struct("<d")


def left_in_flight(path: Path) -> float:
    """What an earlier process had in flight when it died."""
    stored = path.read_bytes() if path.exists() else b""
    return _DOLLARS.unpack(stored)[0] if len(stored) == _DOLLARS.size else 0.0


class InFlight:
    """A mapped file, since it changes twice a call: threads queue for a database, and their slots stand empty."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._costs: list[float] = []
        path.write_bytes(_DOLLARS.pack(0.0))
        with path.open("r+b") as file:
            self._mapped = mmap.mmap(file.fileno(), _DOLLARS.size)

    @contextmanager
    def holding(self, cost: float) -> Iterator[None]:
        with self._lock:
            self._costs.append(cost)
            self._write()
        try:
            yield
        finally:
            with self._lock:
                self._costs.remove(cost)
                self._write()

    def close(self) -> None:
        """Calls that an interrupt abandoned stay on record."""
        with self._lock:
            self._mapped.close()
            if not any(self._costs):
                self._path.unlink(missing_ok=True)

    def _write(self) -> None:
        self._mapped[:] = _DOLLARS.pack(sum(self._costs))
