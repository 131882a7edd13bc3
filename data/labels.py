"""From a file's label values to fake and real. Nothing ambiguous is guessed."""

import re
from collections.abc import Collection
from functools import lru_cache

from salf.data.columns import listed
from salf.data.items import Label
from salf.data.options import ReadOptions
from salf.errors import InputError
from salf.text import clean

_FAKE = ("fake", "fake news", "hoax", "rumor", "rumour", "misinformation", "disinformation", "假", "虚假", "谣言")
_REAL = ("real", "real news", "genuine", "legit", "legitimate", "non rumor", "non rumour", "真", "真实", "非谣言")
_YES = ("1", "true", "yes", "y")
_NO = ("0", "false", "no", "n")


@lru_cache(maxsize=1024)
def label_key(value: str) -> str:
    """One spelling for a label's many: any case or padding, `fake_news` or `Fake News`, 1 or 1.0."""
    key = re.sub(r"(?<=[^\W\d])[\s_-]+", " ", clean(value).lower())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key)


def stated_meanings(options: ReadOptions, yes_means: str | None) -> dict[str, Label]:
    """The labels that are clear on their own: plain words, and those that the user or the column's name explains."""
    meanings: dict[str, Label] = {}
    fake, real = _keys(options.fake_label), _keys(options.real_label)
    if yes_means and not fake and not real:
        fake, real = (list(_YES), list(_NO)) if yes_means == "fake" else (list(_NO), list(_YES))
    if both := sorted({*fake, *_FAKE} & {*real, *_REAL}):
        raise InputError(f"the label {listed(both)} cannot mean both fake and real: check --fake-label")
    meanings.update(dict.fromkeys((*_FAKE, *fake), "fake"))
    meanings.update(dict.fromkeys((*_REAL, *real), "real"))
    return meanings


def label_meanings(keys: Collection[str], options: ReadOptions, yes_means: str | None) -> dict[str, Label]:
    """The meaning of each of a file's label `keys` that is stated, or follows from the others."""
    meanings = stated_meanings(options, yes_means)
    unknown = [key for key in keys if key not in meanings]
    known = {meanings[key] for key in keys if key in meanings}
    # Alone, true and false may answer "is it fake?" as well as "is it true?". Beside fake or real they cannot.
    if unknown == ["true"] and known == {"fake"}:
        meanings["true"] = "real"
    elif unknown == ["false"] and known == {"real"}:
        meanings["false"] = "fake"
    elif len(unknown) == 1 and options.fake_label and not options.real_label and "real" not in known:
        meanings[unknown[0]] = "real"
    elif len(unknown) == 1 and options.real_label and not options.fake_label and "fake" not in known:
        meanings[unknown[0]] = "fake"
    return meanings


def unclear_label(place: str, key: str, keys: Collection[str], options: ReadOptions) -> InputError:
    if not key:
        return InputError(f"{place} has no label: label the row or remove it")
    found = listed(sorted({*keys, key}))
    if len({*keys, key}) > 2:
        return InputError(
            f"{place} has the label {listed([key])}, and the labels are {found}: correct it, "
            "or list them under --fake-label and --real-label, with commas"
        )
    if options.fake_label:
        return InputError(f"--fake-label {options.fake_label} is none of its labels, which are {found}")
    return InputError(f"the labels are {found}, and data sets disagree on which means fake: say it with --fake-label")


def _keys(option: str | None) -> list[str]:
    return [label_key(value) for value in (option or "").split(",") if value.strip()]
