"""People read a story as its file has it. Cleaning it for a model changes spellings, which they would judge by."""

import json
from collections.abc import Mapping
from pathlib import Path

from salf.data.columns import cell_text, choose_columns
from salf.data.options import ReadOptions
from salf.data.reading import read_items, read_rows, text_of_row

AS_WRITTEN_FILE = "as_written.json"

AsWritten = Mapping[str, Mapping[str, str]]
"""By item id, what each cleaned title or text was. One that was edited since is not found here."""


def find_as_written(source: str, options: ReadOptions) -> AsWritten:
    rows = list(read_rows(source, options))
    columns = choose_columns({name for row in rows for name in row}, options, labelled=False).text
    found = {}
    for item, row in zip(read_items(source, options), rows, strict=True):
        parts = [cell_text(row[name]) for name in columns if isinstance(row.get(name), str)]
        # A page cannot be sent with half a surrogate pair in it.
        texts = [text.encode(errors="ignore").decode() for text in (*parts, "\n\n".join(filter(None, parts)))]
        if changed := {cleaned: text for text in texts if (cleaned := text_of_row({"text": text})) != text}:
            found[item.id] = changed
    return found


def read_as_written(folder: Path) -> AsWritten:
    file = folder / AS_WRITTEN_FILE
    return json.loads(file.read_bytes()) if file.is_file() else {}
