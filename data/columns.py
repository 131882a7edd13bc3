"""Which column holds what."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from salf.data.options import ReadOptions
from salf.errors import InputError
from salf.text import clean

Row = dict[str, Any]
PlacedRow = tuple[str, Row]
"""A row, after the words that let a user find it: "line 7"."""

# In order of preference, and spelled as `_squeezed` leaves them.
_BODY = (
    *("text", "content", "body", "article", "fulltext", "articletext", "bodytext", "newstext", "maintext"),
    *("tweet", "tweettext", "posttext", "statement", "claim", "post", "message", "news", "story", "sentence"),
    *("rewrite", "正文", "内容", "文本"),
)
_TITLE = ("title", "headline", "newstitle", "标题")
_LABEL = ("label", "labels", "class", "veracity", "groundtruth", "verdict", "target", "标签")
_RATING = ("rating", "textualrating", "reviewrating", "ruling", "评级")
_ID = ("id", "itemid", "articleid", "newsid", "tweetid", "postid", "uid", "uuid", "编号")
_SOURCE_ID = ("sourceid", "originalid")
_YES_MEANS = {"isfake": "fake", "fake": "fake", "isreal": "real", "real": "real"}
_USUAL = frozenset((*_BODY, *_TITLE, *_LABEL, *_ID, *_SOURCE_ID, "isfake", "isreal", "rater", "rating"))


@dataclass(frozen=True)
class Columns:
    text: tuple[str, ...]
    label: str | None
    id: str | None
    source_id: str | None

    @property
    def yes_means(self) -> str | None:
        """The label that 1, true or yes stands for, where the column's name says so, as `is_fake` does."""
        return _YES_MEANS.get(_squeezed(self.label or ""))


def choose_columns(names: Collection[str], options: ReadOptions, *, labelled: bool) -> Columns:
    """Find the columns among `names`, or say which flag would."""
    label = _named(names, options.label_column) if options.label_column else _first(names, (*_LABEL, *_YES_MEANS))
    text = _text_columns(names, options.text_column)
    if labelled and label is None:
        raise _missing("label", options.label_column, names)
    id_column = _named(names, options.id_column) if options.id_column else _first(names, _ID)
    if options.id_column and id_column is None:
        raise _missing("id", options.id_column, names)
    return Columns(text, label, id_column, _first(names, _SOURCE_ID))


def _text_columns(names: Collection[str], wanted: str | None) -> tuple[str, ...]:
    if wanted:
        found = _all_named(names, wanted)
        if None in found:
            raise _missing("text", wanted, names)
    else:
        found = [_first(names, _TITLE), _first(names, _BODY)]
    if not any(found):
        raise _missing("text", None, names)
    return tuple(name for name in found if name)


def rating_columns(names: Collection[str], *, or_label: bool) -> list[str]:
    """Where a fact-checker's rating may stand, likeliest first."""
    return list(filter(None, (_first(names, _RATING), _first(names, _LABEL) if or_label else None)))


def without_absent_columns(options: ReadOptions, names: Collection[str]) -> ReadOptions:
    """`options`, less the columns that `names` lack, so that the usual ones are looked for in their place."""
    given = options.model_dump(include={"text_column", "label_column", "id_column"}, exclude_none=True)
    absent = [option for option, wanted in given.items() if None in _all_named(names, wanted)]
    return options.model_copy(update=dict.fromkeys(absent))


def has_body_or_label(names: Collection[str]) -> bool:
    return _first(names, (*_BODY, *_LABEL)) is not None


def count_known_names(cells: Iterable[object], options: ReadOptions) -> int:
    """How many of `cells` are usual column names, or ones that the user gave: the sign of a header."""
    given = ",".join(filter(None, (options.text_column, options.label_column, options.id_column))).split(",")
    names = {_squeezed(column_name(cell)) for cell in cells if isinstance(cell, str) and 0 < len(cell) < 100}
    return len(names & (_USUAL | {_squeezed(column_name(name)) for name in given if name}))


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    return " ".join(clean(header).lower().split())


def with_column_names(record: Mapping[str, Any]) -> Row:
    return {column_name(str(key)): value for key, value in record.items()}


def cell_text(value: object) -> str:
    """A cell as a person would type it: nothing for a missing value, and 7 for the 7.0 of a spreadsheet."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def listed(values: Iterable[object], most: int = 12) -> str:
    """Values from a user's file, fit for a one-line message."""
    shown = [repr(text if len(text := str(value)) <= 40 else text[:37] + "...") for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def _squeezed(name: str) -> str:
    return name.replace("_", "").replace("-", "").replace(" ", "")


def _first(names: Collection[str], usual: Sequence[str]) -> str | None:
    present = {_squeezed(name): name for name in reversed(list(names))}
    return next((present[name] for name in usual if name in present), None)


def _named(names: Collection[str], wanted: str) -> str | None:
    name = column_name(wanted)
    return name if name in names else _first(names, [_squeezed(name)])


def _all_named(names: Collection[str], wanted: str) -> list[str | None]:
    parts = [wanted] if _named(names, wanted) else wanted.split(",")
    return [_named(names, part) for part in parts]


def _missing(role: str, wanted: str | None, names: Collection[str]) -> InputError:
    lack = f"no column {wanted!r}" if wanted else f"no {role} column"
    return InputError(f"{lack} among {listed(names)}: name the {role} column with --{role}-column")
