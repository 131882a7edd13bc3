"""Items and ratings for the tests of studies."""

import json
import random
from dataclasses import replace

from PIL import Image

from salf.experiments.study.ratings import Rating
from support.commands import run


def study(*words, expect=0):
    """Runs `salf study WORDS --json`; returns the lines that it printed, and its messages."""
    result = run("study", *words, "--json", expect=expect)
    return result.rows, result.err


def with_columns(items, **columns):
    """Each column is a function of an item's position and the item."""
    return [
        replace(item, columns={**item.columns, **{name: value(n, item) for name, value in columns.items()}})
        for n, item in enumerate(items)
    ]


def with_images(items, folder):
    """Each image's file name and metadata give the label away."""

    def image(number, item):
        exif = Image.Exif()
        exif[0x010E] = f"secret-{item.label}"
        Image.new("RGB", (40, 30), (number * 7 % 256, 90, 160)).save(folder / f"secret-{item.id}.jpg", exif=exif)
        return f"secret-{item.id}.jpg"

    return with_columns(items, image=image)


def rate(items, source, raters, chance_right, size=18, explain=lambda item, verdict: ""):
    """Ratings by people who each read `size` random items, and are right with `chance_right(item)`."""
    rng = random.Random(source)
    ratings = []
    for rater in range(raters):
        for item in rng.sample(items, size):
            verdict = item.label if rng.random() < chance_right(item) else {"fake": "real", "real": "fake"}[item.label]
            ratings.append(Rating(source, f"{source}{rater}", item.id, verdict, explain(item, verdict)))
    return ratings


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_ratings(path, ratings):
    path.write_text("".join(json.dumps(rating._asdict()) + "\n" for rating in ratings))
    return path
