"""Hugging Face data sets, on the hub or in a folder."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from salf.data.columns import PlacedRow, listed, with_column_names
from salf.data.formats import file_rows, has_known_format, with_class_names
from salf.data.options import ReadOptions
from salf.errors import InputError

_PREFIX = re.compile(r"^(hf:/*(datasets/)?|https:/+huggingface\.co/datasets/)")
_NAME_CONFIG_SPLIT = re.compile(r"(.*?)(?::([\w.-]+))??(?::(\w+))?", re.DOTALL)
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


def names_data_set(source: str) -> bool:
    """Whether `source`, which is no file, is a folder or a hub name rather than a mistyped path."""
    name = _parts(source)[0]
    if _PREFIX.match(source) or (name and Path(name).is_dir()):
        return True
    return bool(_HUB_NAME.fullmatch(name)) and not Path(name).parent.exists() and not has_known_format(name)


def data_set_rows(source: str, options: ReadOptions) -> Iterator[PlacedRow]:
    """The rows of `NAME`, `NAME:SPLIT` or `NAME:CONFIG:SPLIT`. The split is `train`, or the only one, by default."""
    name, config, split = _parts(source)
    try:
        if any((Path(name) / marker).is_file() for marker in ("dataset_dict.json", "state.json")):
            yield from _saved_rows(name, split)
        else:
            with TemporaryDirectory() as cache:
                yield from _published_rows(name, config, split, cache, options)
    except InputError:
        raise
    # `datasets` passes on whatever its HTTP, YAML and Arrow libraries raise.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"it is no file, and cannot be read as a Hugging Face data set: {cause}") from None


def _parts(source: str) -> tuple[str, str | None, str | None]:
    match = None if Path(source).is_dir() else _NAME_CONFIG_SPLIT.fullmatch(_PREFIX.sub("", source))
    return (match[1], match[2], match[3]) if match else (source, None, None)


def _saved_rows(folder: str, split: str | None) -> Iterator[PlacedRow]:
    import datasets

    saved = datasets.load_from_disk(folder)
    yield from _typed_rows(saved[_choose_split(saved, split)] if isinstance(saved, Mapping) else saved)


def _published_rows(
    name: str, config: str | None, split: str | None, cache: str, options: ReadOptions
) -> Iterator[PlacedRow]:
    import datasets
    import fsspec

    builder = datasets.load_dataset_builder(name, config, cache_dir=cache)
    split = _choose_split(builder.config.data_files, split)
    paths = builder.config.data_files[split]
    if not all(map(has_known_format, paths)):
        yield from _typed_rows(builder.as_streaming_dataset(split))
        return
    # `datasets` would guess types in these files, and turn the id 007 into 7 and the text "NA" into nothing.
    class_names = _class_names(builder.info.features)
    for path in paths:
        with fsspec.open(path, "rb", expand=False) as file:
            for place, row in file_rows(file, path, options):
                numbered = {column: int(row[column]) for column in class_names if str(row.get(column)).isdigit()}
                yield f"{place} of {Path(path).name}", with_class_names(row | numbered, class_names)


def _typed_rows(data_set: Any) -> Iterator[PlacedRow]:
    class_names = _class_names(data_set.features)
    # As Arrow, so that pictures and sound are not decoded.
    records = (record for batch in data_set.with_format("arrow").iter(512) for record in batch.to_pylist())
    for number, record in enumerate(records, 1):
        yield f"row {number}", with_class_names(with_column_names(record), class_names)


def _class_names(features: Mapping[str, Any] | None) -> dict[str, list[str]]:
    return {name: kind.names for name, kind in with_column_names(features or {}).items() if hasattr(kind, "names")}


def _choose_split(splits: Mapping[str, Any], wanted: str | None) -> str:
    names = list(map(str, splits))
    split = wanted or (names[0] if len(names) == 1 else "train")
    if split not in names:
        raise InputError(f"no split {split!r} among {listed(names)}: add one to the name, as in NAME:{names[0]}")
    return split
