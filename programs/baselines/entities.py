"""Named entities, and ENDEF's augmentation of a text and its entities."""

import random
from collections.abc import Callable, Iterable, Sequence

import regex
import rjieba
import torch

from salf.programs.baselines import cache
from salf.programs.baselines.loop import Example
from salf.programs.baselines.pretrained import loading
from salf.text import is_unspaced

JIEBA = "jieba"
# People, places, organisations and other proper names.
_JIEBA_NAMES = ("nr", "ns", "nt", "nz")
_SHARE = 0.1


def find_entities(texts: Sequence[str], tagger: str) -> list[tuple[str, ...]]:
    """The distinct entities of each text, as it spells them. `tagger` is "jieba" or a token classifier's name."""
    if tagger == JIEBA:
        return [_distinct(word for word, tag in rjieba.tag(text) if tag.startswith(_JIEBA_NAMES)) for text in texts]
    found, tag = [], None
    for text in texts:
        key = cache.digest(tagger, text)
        entry = cache.recall("entities", key)
        if entry is None:
            tag = tag or _load_tagger(tagger)
            entry = {"spans": torch.tensor(tag(text), dtype=torch.int32)}
            cache.store("entities", key, entry)
        found.append(_distinct(text[start:end] for start, end in entry["spans"].tolist()))
    return found


def augment(example: Example, mask: str, rng: random.Random) -> Example:
    """Mask a tenth and delete a tenth of either the entities or the words, by the toss of a coin."""

    def replacement(part: str) -> str:
        return rng.choices([mask, "", part], [_SHARE, _SHARE, 1 - 2 * _SHARE])[0]

    if rng.random() < 0.5:
        words, space = (rjieba.cut(example.text), "") if is_unspaced(example.text) else (example.text.split(), " ")
        return example._replace(text=space.join(map(replacement, words)))
    fates = {entity: replacement(entity) for entity in example.entities}
    if not fates:
        return example
    # Whole names only, the longest first: "US" is no part of "RUSSIA", nor "York" of "New York".
    names = regex.compile(r"(?<![A-Za-z])\L<names>(?![A-Za-z])", names=list(fates))
    kept = tuple(entity for entity, fate in fates.items() if fate == entity)
    return example._replace(text=names.sub(lambda match: fates[match[0]], example.text), entities=kept)


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for name in names if name.strip()))


def _load_tagger(name: str) -> Callable[[str], list[tuple[int, int]]]:
    from transformers import pipeline

    with loading(f'the entity tagger "{name}"'):
        options = {"model_kwargs": {"use_safetensors": True}, "trust_remote_code": False}
        tagger = pipeline("token-classification", name, aggregation_strategy="first", **options)
    return lambda text: [(entity["start"], entity["end"]) for entity in tagger(text)]
