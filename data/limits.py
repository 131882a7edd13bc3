"""How much is read. A stream is bound only by the limits on one row."""

from salf.errors import InputError

MAX_TEXT_CHARACTERS = 1_000_000
# Room for the longest text with every character written as a JSON escape, and for the other columns.
MAX_ROW_CHARACTERS = 8_000_000
MAX_ITEMS = 1_000_000
MAX_FILE_BYTES = 2_000_000_000


def row_too_long(line: int) -> InputError:
    return InputError(f"line {line} starts a row of over {MAX_ROW_CHARACTERS:,} characters, the limit: shorten it")


def file_too_large() -> InputError:
    return InputError(
        f"it is over the limit of {MAX_ITEMS:,} items or {MAX_FILE_BYTES / 1e9:g} GB unpacked: use a part of it"
    )
