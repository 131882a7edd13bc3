"""Writing files so that a crash leaves the old content or the new, never a part."""

import gzip
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path


def write_atomically(path: Path, content: str | bytes) -> None:
    draft = path.with_name(f".{path.name}.part")
    with draft.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_json_lines(path: Path, rows: Iterable[Mapping[str, object]], encoding: str | None = None) -> None:
    """Gzipped if the name says so. In another `encoding` than UTF-8, all but ASCII is escaped, so nothing is lost."""
    text = "".join(json.dumps(row, ensure_ascii=bool(encoding)) + "\n" for row in rows)
    lines = text.encode(encoding or "utf-8", errors="replace")
    write_atomically(path, gzip.compress(lines, compresslevel=1, mtime=0) if path.suffix == ".gz" else lines)
