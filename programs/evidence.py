"""The user's own fact-checks and trusted articles, as passages that debaters can cite."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from salf.data.items import Item
from salf.data.ratings import ratings_of
from salf.errors import InputError
from salf.text import excerpt, terms

PASSAGE_WORDS = 80
PASSAGES_PER_ITEM = 3
_QUERY_WORDS = 200
_SAME_ARTICLE = 0.6
_CITATION = re.compile(r"\[?\bE(\d+)\b\]?")


class Document(BaseModel):
    id: str
    text: str
    on_fake_news: bool = False
    """Labelled fake: a debunked claim, or the fact-check of one. Its passages say so, lest they be taken as true."""
    rating: str = ""
    """In the fact-checker's own words, where they are not just fake or real."""

    def shown(self, passage: str) -> str:
        rating = "fake" if self.on_fake_news else self.rating
        return f"(Rated {rating}) {passage}" if rating else passage


@dataclass(frozen=True)
class Passages:
    """What was found for one article: by passage id, the document's id and the passage."""

    found: dict[str, tuple[str, str]] = field(default_factory=dict)
    searched: bool = False

    def for_prompt(self) -> str:
        lines = [f"[{key}] {text}" for key, (_, text) in self.found.items()]
        return (
            "\n".join(["Passages from the reviewers' records. Cite any that you use by its id in brackets.", *lines])
            if lines
            else ""
        )

    def checked(self, text: str) -> str:
        """`text` with each citation of a passage that was not shown struck out."""

        def check(citation: re.Match[str]) -> str:
            bracketed = "[" in citation[0] or "]" in citation[0]
            return citation[0] if f"E{citation[1]}" in self.found or not bracketed else "[no such passage]"

        return _CITATION.sub(check, text) if self.searched else text

    def cited_in(self, text: str) -> tuple[dict[str, str], ...]:
        cited = {f"E{number}" for number in _CITATION.findall(text)}
        return tuple(
            {"id": key, "document": of, "text": said} for key, (of, said) in self.found.items() if key in cited
        )


class Evidence:
    """A BM25 index. An article never finds a document that is itself, or that it is a known rewrite of."""

    def __init__(self, documents: Sequence[Document]) -> None:
        import bm25s

        self.documents = list(documents)
        self._passages = [(document, text) for document in self.documents for text in _passages(document.text)]
        corpus = [terms(text) for _, text in self._passages]
        if not any(corpus):
            raise InputError("the evidence holds no words to search")
        self._index = bm25s.BM25()
        self._index.index(corpus, show_progress=False)
        self._originals: dict[str, str] = {}

    @classmethod
    def of(cls, items: Iterable[Item]) -> Evidence:
        items = [item for item in items if item.text]
        return cls(
            [
                Document(id=item.id, text=item.text, on_fake_news=item.is_fake, rating=rating)
                for item, rating in zip(items, ratings_of(items), strict=True)
            ]
        )

    def __deepcopy__(self, memo: object) -> Evidence:
        return self

    def note_rewrites(self, items: Sequence[Item]) -> None:
        """Learn which of `items` are rewrites of which others."""
        texts = {item.id: item.text for item in items}
        self._originals.update({item.text: texts[item.source] for item in items if item.source_id in texts})

    def search(self, text: str) -> Passages:
        query = _opening_terms(text)
        selves = [set(query), set(_opening_terms(self._originals.get(text, text)))]
        scores = self._index.get_scores(query) if query else np.zeros(0)
        found: dict[str, tuple[str, str]] = {}
        for number in np.argsort(-scores, kind="stable"):
            if scores[number] <= 0 or len(found) == PASSAGES_PER_ITEM:
                break
            document, passage = self._passages[number]
            words = set(_opening_terms(document.text))
            if all(len(words & own) < _SAME_ARTICLE * len(words | own) for own in selves):
                found[f"E{number + 1}"] = (document.id, document.shown(passage))
        return Passages(found, searched=True)


def _opening_terms(text: str) -> list[str]:
    return terms(excerpt(text, _QUERY_WORDS))


def _passages(text: str) -> Iterable[str]:
    start = 0
    while start < len(text):
        passage = excerpt(text[start : start + 40 * PASSAGE_WORDS], PASSAGE_WORDS)
        start += max(1, len(passage))
        if passage.strip():
            yield " ".join(passage.split())
