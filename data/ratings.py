"""What a file of fact-checks says of each claim. Fact-checkers have scales of their own, so their words are kept."""

from collections.abc import Sequence

from salf.data.columns import cell_text, listed, rating_columns
from salf.data.items import Item
from salf.data.labels import is_code
from salf.errors import InputError
from salf.text import clean, defuse, excerpt

_MOST_WORDS = 12


def ratings_of(items: Sequence[Item]) -> list[str]:
    """For items read with `labelled=False`: the file's own rating of each, or "" where its label says all there is."""
    # Otherwise a file's only label may have been taken for real just because --fake-label names another.
    labels_are_sure = any(item.is_fake for item in items)
    return [_rating(item, labels_are_sure) for item in items]


def _rating(item: Item, labels_are_sure: bool) -> str:
    for column in rating_columns(item.columns, or_label=not (item.label and labels_are_sure)):
        rating = " ".join(clean(cell_text(item.columns[column])).split())
        if rating and not is_code(rating):
            return defuse(excerpt(rating, _MOST_WORDS))
        if rating and not item.label:
            raise InputError(
                f"the evidence has the rating {listed([rating])} in its column {column!r}, which a model cannot read: "
                "write the ratings in words, or call the column label and say which means fake with --fake-label"
            )
    return ""
