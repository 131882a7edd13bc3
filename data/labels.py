"""From a file's label values to fake and real. Nothing ambiguous is guessed."""

import re
from collections.abc import Iterable
from functools import lru_cache

from salf.data.columns import cell_text, listed
from salf.data.items import Label
from salf.data.options import ReadOptions
from salf.errors import InputError
from salf.text import clean

_FAKE = ("fake", "fake news", "hoax", "rumor", "rumour", "misinformation", "disinformation", "假", "虚假", "谣言")
_REAL = ("real", "real news", "genuine", "legit", "legitimate", "non rumor", "non rumour", "真", "真实", "非谣言")
_YES = ("1", "true", "yes", "y")
_NO = ("0", "false", "no", "n")


class Labels:
    """The meaning of one file's labels. A plain word has its own; the others need an option, or their company."""

    def __init__(self, options: ReadOptions, yes_means: str | None, values: Iterable[object]) -> None:
        self._options = options
        self._stated = _stated_meanings(options, yes_means)
        self._keys = {_key(text) for text in set(map(cell_text, values))} - {""}
        self._meanings = self._stated | self._implied()

    def meaning(self, value: object) -> Label | None:
        return self._meanings.get(_key(cell_text(value)))

    def required(self, value: object, place: str, column: str) -> Label:
        key = _key(cell_text(value))
        if not key:
            raise InputError(f"{place} has no label: label the row or remove it")
        if key not in self._keys:
            # A stream that is sorted by label shows its second label late.
            self._keys.add(key)
            self._meanings = self._stated | self._implied()
        if key not in self._meanings:
            guessed = f" (read from the column {column!r}; --label-column names another)"
            raise InputError(self._why_unclear(key, place) + ("" if self._options.label_column else guessed))
        return self._meanings[key]

    def _implied(self) -> dict[str, Label]:
        """The meaning of the one label that is not stated, where the others leave it no choice."""
        unknown = [key for key in self._keys if key not in self._stated]
        known = {self._stated[key] for key in self._keys if key in self._stated}
        if len(unknown) != 1:
            return {}
        fake_named, real_named = bool(self._options.fake_label), bool(self._options.real_label)
        # Alone, true and false may answer "is it fake?" as well as "is it true?". Beside fake or real they cannot.
        if "real" not in known and (fake_named > real_named or (known and unknown == ["true"])):
            return {unknown[0]: "real"}
        if "fake" not in known and (real_named > fake_named or (known and unknown == ["false"])):
            return {unknown[0]: "fake"}
        return {}

    def _why_unclear(self, key: str, place: str) -> str:
        found = listed(sorted(self._keys))
        if len(self._keys) > 2:
            return (
                f"{place} has the label {listed([key])}, and the labels are {found}: correct it, "
                "or list them under --fake-label and --real-label, with commas"
            )
        if self._options.fake_label:
            return f"--fake-label {self._options.fake_label} does not tell its labels apart, which are {found}"
        return f"the labels are {found}, and data sets disagree on which means fake: say it with --fake-label"


def is_plain_label(text: str) -> bool:
    return _key(text) in (*_FAKE, *_REAL, *_YES, *_NO)


def is_code(label: str) -> bool:
    """Whether `label` says nothing without a legend, as 1 or yes."""
    return bool(re.fullmatch(r"-?[\d.]+|yes|no|y|n", _key(label)))


def _stated_meanings(options: ReadOptions, yes_means: str | None) -> dict[str, Label]:
    fake, real = _keys(options.fake_label), _keys(options.real_label)
    if yes_means and not fake and not real:
        fake, real = (_YES, _NO) if yes_means == "fake" else (_NO, _YES)
    if both := sorted({*fake, *_FAKE} & {*real, *_REAL}):
        raise InputError(f"the label {listed(both)} cannot mean both fake and real: check --fake-label")
    meanings: dict[str, Label] = dict.fromkeys((*_FAKE, *fake), "fake")
    meanings.update(dict.fromkeys((*_REAL, *real), "real"))
    return meanings


@lru_cache(maxsize=1024)
def _key(label: str) -> str:
    """One spelling for a label's many: any case or padding, `fake_news` or `Fake News`, 1 or 1.0."""
    key = re.sub(r"(?<=[^\W\d])[\s_-]+", " ", clean(label).lower().removesuffix("."))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key)


def _keys(option: str | None) -> tuple[str, ...]:
    """The whole option too, since one label may hold a comma: "No, made up"."""
    return tuple(_key(value) for value in (option, *option.split(",")) if value.strip()) if option else ()
