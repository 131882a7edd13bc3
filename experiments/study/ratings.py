"""Reading ratings, whether collected here or elsewhere."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from salf.data.columns import cell_text, listed
from salf.data.labels import Labels
from salf.data.options import ReadOptions
from salf.data.reading import read_rows
from salf.errors import InputError
from salf.experiments import RESULT_FILE
from salf.experiments.study.options import AnalyzeConfig
from salf.experiments.study.plan import RATINGS_FILE, is_study
from salf.experiments.study.rating_columns import choose_columns
from salf.experiments.study.record import StudyRecord
from salf.experiments.study.stories import Task
from salf.text import clean

VERDICTS_FILE = "verdicts.jsonl"
"""Where a run keeps the ratings that its models gave."""

_MEANINGS = {"same": "same", "same meaning": "same", "changed": "changed", "meaning changed": "changed"}


class Rating(NamedTuple):
    source: str
    """The kind of rater: people, say, or one model in one mode."""
    rater: str
    item_id: str
    verdict: str | None
    """None for no usable answer, which scores as wrong."""
    explanation: str = ""
    packet: str = ""
    """For a model that judged a whole packet in one call."""


def read_ratings(
    sources: Sequence[str], item_ids: Collection[str], task: Task, options: AnalyzeConfig, notices: list[str]
) -> list[Rating]:
    """The ratings of known items, one per rater and item. Says in `notices` what was left out.

    Each of `sources` is a table, a study's folder or a run's.
    """
    kept: dict[tuple[str, ...], Rating] = {}
    paths = [_file_of(source) for source in dict.fromkeys(sources)]
    names = options.names or short_names(paths, [path.name.partition(".")[0] for path in paths])
    if len(names) != len(paths):
        raise InputError(f"--names gives {len(names)} names for {len(paths)} files of ratings: give one for each")
    for name, path in zip(names, paths, strict=True):
        ratings = list(_read_file(path, name, item_ids, task, options))
        unknown = [rating.item_id for rating in ratings if rating.item_id not in item_ids]
        if len(unknown) == len(ratings):
            raise InputError(
                f"{path}: it rates {listed(dict.fromkeys(unknown), 3)}, but the items have the ids "
                f"{listed(item_ids, 3)}: give the items that were rated, or check --id-column and --item-column"
            )
        if unknown:
            notices.append(
                f"{path.name}: left out {len(unknown):,} ratings of items that are not in the study "
                f"({listed(dict.fromkeys(unknown), 3)})."
            )
        before = len(kept)
        kept.update({(r.source, r.rater, r.packet, r.item_id): r for r in ratings if r.item_id in item_ids})
        if repeats := len(ratings) - len(unknown) - (len(kept) - before):
            notices.append(f"{path.name}: {repeats:,} ratings repeat a rater and an item; the last of each counts.")
    return list(kept.values())


def any_simulated(sources: Sequence[str]) -> bool:
    """Whether one of `sources` is from a run on the simulated model."""
    runs = [path.parent for path in map(_file_of, sources) if path.name == VERDICTS_FILE]
    return any((run / RESULT_FILE).is_file() and StudyRecord.read(run).simulated for run in runs)


def short_names(paths: Sequence[Path], wanted: Sequence[str]) -> list[str]:
    """The `wanted` names; where two paths want the same, their folders tell them apart."""
    longer = [f"{path.parent.name}/{path.name}" for path in paths]
    return [
        short if wanted.count(short) == 1 else long if longer.count(long) == 1 else str(path)
        for path, short, long in zip(paths, wanted, longer, strict=True)
    ]


def _file_of(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        path /= RATINGS_FILE if is_study(path) else VERDICTS_FILE
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        raise InputError(f"{path}: there are no ratings there")
    return path


def _read_file(
    path: Path, name: str, item_ids: Collection[str], task: Task, options: AnalyzeConfig
) -> Iterator[Rating]:
    hints = ReadOptions(encoding=options.encoding, label_column=options.verdict_column)
    rows = [row for row in read_rows(path, hints) if any(map(cell_text, row.values()))]
    if not rows:
        raise InputError(f"{path}: it holds no ratings")
    columns = choose_columns(path, rows, item_ids, options)
    table = [{role: cell_text(row.get(column)) for role, column in columns.items()} for row in rows]
    if not columns["rater"] and len({(row["source"], row["item"]) for row in table}) < len(table):
        raise InputError(f"{path}: items are rated more than once, but by whom? Name the column with --rater-column")
    meanings = _verdict_meanings(path, {row["verdict"] for row in table} - {""}, task, options)
    for number, row in enumerate(table, 1):
        for role in ("item", "rater"):
            if columns[role] and not row[role]:
                raise InputError(f"{path}: rating {number} has no {columns[role]}: fill it in or remove the row")
        source = name if options.names else clean(row["source"]) or name
        verdict = meanings.get(row["verdict"])
        item_id = clean(row["item"])
        if item_id not in item_ids and item_id.removesuffix(".0").isdigit():  # as pandas writes whole numbers
            item_id = item_id.removesuffix(".0")
        yield Rating(source, clean(row["rater"]) or source, item_id, verdict, row["explanation"], row["packet"])


def _verdict_meanings(path: Path, given: set[str], task: Task, options: AnalyzeConfig) -> Mapping[str, str | None]:
    meanings: Mapping[str, str | None]
    if task == "meaning":
        meanings = {text: _MEANINGS.get(clean(text).lower()) for text in given}
        advice = "the meaning task takes same or changed"
    else:
        try:
            labels = Labels(ReadOptions(fake_label=options.fake_verdict, real_label=options.real_verdict), None, given)
        except InputError as error:
            raise InputError(str(error).replace("--fake-label", "--fake-verdict")) from None
        meanings = {text: labels.meaning(text) for text in given}
        advice = "correct them, leave them blank, or list them under --fake-verdict and --real-verdict, with commas"
    if unclear := sorted(text for text in given if not meanings[text]):
        raise InputError(f"{path}: the verdicts {listed(unclear)} are unclear: {advice}")
    return meanings
