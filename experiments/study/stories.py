"""A study's items, and the optional columns that it gives a meaning to."""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from salf.data.columns import cell_text
from salf.data.hygiene import left_out
from salf.data.items import Item
from salf.data.options import ReadOptions
from salf.data.reading import read_items, read_rows, stream_items
from salf.errors import InputError
from salf.text import clean, defuse

Task = Literal["verdict", "meaning"]
"""Is this story fake or real? Or: does this rewrite mean the same as its original?"""

CHOICES: dict[Task, tuple[str, str]] = {"verdict": ("fake", "real"), "meaning": ("same", "changed")}
_LONGEST_IMAGE_SIDE = 1280


def column_text(item: Item, column: str) -> str:
    return cell_text(item.columns.get(column))


def task_of(items: Sequence[Item]) -> Task:
    """Items that all carry their `original` are for the meaning task."""
    return "meaning" if all(column_text(item, "original") for item in items) else "verdict"


def read_stories(
    sources: Sequence[str], options: ReadOptions, tell: Callable[[str], None] = lambda _: None
) -> list[Item]:
    """The items of all the files that have a text. Ratings refer to them by id, so ids must not repeat."""
    items: list[Item] = []
    ids: Counter[str] = Counter()
    for source in sources:
        read = read_items(source, options)
        for notice in left_out([item for item in read if not item.text], "with no text"):
            tell(notice)
        # The reader tells repeated ids apart as 7 and 7#2, and makes a title the opening of its text.
        renamed = any("#" in item.id for item in read)
        ids.update(item.id for item in (stream_items(source, options) if renamed else read))
        for item, row in zip(read, read_rows(source, options), strict=True):
            title = defuse(clean(cell_text(row.get("title"))))
            if item.text:
                items.append(replace(item, columns={**item.columns, "title": title}) if title else item)
    if not items:
        raise InputError(f"{sources[0]}: no item has a text")
    repeated, count = ids.most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} items have the id {repeated!r}: ratings refer to items by id, so make each unique")
    return items


def locate_images(items: Sequence[Item], folder: Path) -> list[Item]:
    """Turn each `image` into a full path. It must lie in `folder`: a table cannot send out other files."""
    folder = folder.resolve()
    located = []
    for item in items:
        if name := column_text(item, "image"):
            path = (folder / name.replace("\\", "/")).resolve()
            if not path.is_relative_to(folder) or not path.is_file():
                raise InputError(
                    f"item {item.id!r}: its image {name!r} is not a file under {folder}: save images as files "
                    "there, or name their folder with --image-folder"
                )
            item = replace(item, columns={**item.columns, "image": str(path)})
        located.append(item)
    return located


def image_as_jpeg(item: Item) -> bytes:
    """The pixels alone: a file's format and metadata can tell how it was made."""
    from PIL import Image, ImageOps

    path = column_text(item, "image")
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
            # Pillow would clip 16-bit greys, and leave a white picture.
            image = (image.convert("I").point(lambda grey: grey / 257) if image.mode[0] == "I" else image).convert(
                "RGBA"
            )
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"item {item.id!r}: {path} cannot be read as an image: replace or remove it") from error
    image.thumbnail((_LONGEST_IMAGE_SIDE, _LONGEST_IMAGE_SIDE))
    canvas = Image.new("RGB", image.size, "white")
    canvas.paste(image, mask=image)
    content = io.BytesIO()
    canvas.save(content, "JPEG", quality=90)
    return content.getvalue()
