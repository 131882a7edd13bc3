"""Which column of a file of ratings holds what."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from salf.data.columns import Row, cell_text, column_name, listed
from salf.data.labels import is_plain_label
from salf.errors import InputError
from salf.experiments.study.options import RatingOptions

# In order of preference. A `label` beside a `rating` is more likely the truth than the verdict.
_USUAL_NAMES = {
    "item": ("item_id", "item", "story_id", "article_id", "id"),
    "rater": ("rater", "rater_id", "reviewer", "annotator", "worker", "worker_id", "participant", "user", "model"),
    "verdict": ("verdict", "answer", "judgement", "judgment", "prediction", "response", "rating", "label"),
    "explanation": ("explanation", "reason", "comment"),
    "source": ("source",),
    "packet": ("packet",),
}


def choose_columns(
    path: Path, rows: Sequence[Row], item_ids: Collection[str], options: RatingOptions
) -> dict[str, str]:
    """The column for each role; empty if there is none."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    present = {_letters(name): name for name in reversed(names)}
    columns = {}
    for role, usual in _USUAL_NAMES.items():
        wanted: str | None = getattr(options, f"{role}_column", None)
        candidates = map(_letters, [column_name(wanted)] if wanted else usual)
        columns[role] = next((present[name] for name in candidates if name in present), "")
        if not columns[role] and (wanted or role in ("item", "verdict")):
            lack = f"no column {wanted!r}" if wanted else f"no {usual[0]} column"
            raise InputError(f"{path}: {lack} among {listed(names)}: name it with --{role}-column")
    # In what `salf detect` prints, id and label are the item and the verdict. Elsewhere they may not be.
    if "p_fake" not in names:
        cells = {name: [cell_text(row.get(name)) for row in rows] for name in names}
        others = {name: values for name, values in cells.items() if name not in columns.values() and any(values)}
        if columns["item"] == "id" and not options.item_column:
            _refuse_row_numbers(path, cells["id"], others, item_ids)
        if columns["verdict"] == "label" and not options.verdict_column:
            _refuse_the_truth(path, cells[columns["item"]], cells["label"], others)
    return columns


def _refuse_row_numbers(
    path: Path, ids: Sequence[str], others: Mapping[str, Sequence[str]], item_ids: Collection[str]
) -> None:
    if len(set(ids)) < len(ids):
        return
    many = min(len(ids), len(item_ids)) / 2
    for name, values in others.items():
        if values != ids and len(set(values)) >= many and all(value in item_ids for value in values):
            raise InputError(f"{path}: are the items in 'id' or in {name!r}? Name the column with --item-column")


def _refuse_the_truth(
    path: Path, items: Sequence[str], labels: Sequence[str], others: Mapping[str, Sequence[str]]
) -> None:
    """The truth is the same for all raters of an item."""
    if len(set(zip(items, labels, strict=True))) > len(set(items)):
        return
    has_several_raters = len(set(items)) < len(items)
    rivals = [
        name
        for name, values in others.items()
        if has_several_raters or all(is_plain_label(value) for value in values if value)
    ]
    if rivals:
        raise InputError(
            f"{path}: 'label' may be the truth, and the verdicts in {listed(rivals)}: "
            "name their column with --verdict-column"
        )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name))
