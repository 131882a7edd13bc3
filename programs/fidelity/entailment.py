"""The gate's optional second stage: an entailment model settles what word matching leaves in doubt. English only."""

import threading
from collections.abc import Sequence
from functools import cache
from math import log
from typing import NamedTuple

from salf.errors import InputError
from salf.programs.classifier import TextClassifier
from salf.programs.fidelity.findings import Doubt, Suspicion
from salf.programs.fidelity.passage import Passage, Sentence

_MOST_TOKENS = 256
_MOST_REMEMBERED = 8192
_LOADING = threading.Lock()
_CLASSES = ("contradiction", "entailment", "neutral")


class _Rule(NamedTuple):
    worth_asking: float
    """The model is not asked about weaker doubts."""
    weight: float
    """Of the doubt's own strength, which is added to the model's evidence."""
    decisive: float


# Set for SUGGESTED_MODEL, on the tuning half of experiments/benchmarks/gate.py.
_RULES: dict[Suspicion, _Rule] = {
    "unsupported": _Rule(0.3, 0.5, 8.5),
    "negation_added": _Rule(0.0, 1.5, 0.0),
    "negation_dropped": _Rule(0.9, 1.5, 12.0),
    "swapped": _Rule(-1.0, 1.5, -3.1),
}
# These models overlook a change in a long sentence, but still find it less contradictory with the change undone.
_CONTRAST = 0.75
# More sentences are more chances of a false doubt.
_PER_LOG_SENTENCE = 0.7
_FEWEST_SENTENCES = 8

Question = tuple[str, str]
"""A premise, and a claim."""


class _Answer(NamedTuple):
    contradiction: float
    """Log-odds."""
    entailment: float
    """Log-probability."""


class Entailment:
    def __init__(self, name: str) -> None:
        self._classifier = TextClassifier(name, _MOST_TOKENS)
        classes = [each.lower() for each in self._classifier.classes]
        if sorted(classes) != list(_CLASSES):
            raise InputError(f"{name} is no entailment model: its classes must be {', '.join(_CLASSES)}")
        self._order = [classes.index(each) for each in _CLASSES]
        self._remembered: dict[Question, _Answer] = {}

    def upheld(self, original: Passage, rewrite: Passage, doubts: Sequence[Doubt]) -> list[Doubt]:
        asked = {doubt: _questions(doubt, original, rewrite) for doubt in doubts}
        answers = self._answers({question for questions in asked.values() for question in questions})
        allowance = _PER_LOG_SENTENCE * log(max(len(rewrite.sentences), _FEWEST_SENTENCES))
        upheld = []
        for doubt, questions in asked.items():
            answer, *mended = (answers[question] for question in questions)
            evidence = answer.contradiction - sum(_CONTRAST * each.contradiction for each in mended)
            if doubt.suspicion == "unsupported":
                evidence = -answer.entailment
            rule = _RULES[doubt.suspicion]
            if evidence + rule.weight * doubt.strength > rule.decisive + allowance:
                upheld.append(doubt)
        return upheld

    def _answers(self, questions: set[Question]) -> dict[Question, _Answer]:
        """In one batch: DeBERTa spends as much on a batch's positions as on a sentence."""
        from scipy.special import log_softmax, logsumexp

        known = self._remembered
        answers = {question: known[question] for question in questions if question in known}
        new = sorted(questions - answers.keys(), key=lambda question: (len("".join(question)), question))
        for question, logits in zip(new, self._classifier.logits(new), strict=True):
            contradiction, entailment, neutral = log_softmax(logits)[self._order]
            answers[question] = _Answer(contradiction - logsumexp([entailment, neutral]), entailment)
        self._remembered = known | answers if len(known) < _MOST_REMEMBERED else answers
        return answers


def _questions(doubt: Doubt, original: Passage, rewrite: Passage) -> list[Question]:
    """Whether the doubted sentence follows from the other text, and whether it would if mended."""
    claim = doubt.source or doubt.sentence
    premise = _closest_sentences(rewrite if doubt.source else original, claim)
    return [(premise, each) for each in (claim, doubt.mended) if each]


def worth_asking(doubts: Sequence[Doubt]) -> list[Doubt]:
    return [doubt for doubt in doubts if doubt.strength > _RULES[doubt.suspicion].worth_asking]


def entailment(name: str) -> Entailment:
    with _LOADING:  # rewrites are checked in many threads, and transformers cannot be imported in two at once
        return _load(name)


_load = cache(Entailment)


def _closest_sentences(text: Passage, claim: str) -> str:
    """The one or two sentences of `text` that cover most of `claim`, in their order."""
    wanted = Sentence(claim).stems
    chosen: list[Sentence] = []
    for least in (0, 2):
        best = max(text.sentences, key=lambda sentence: len(sentence.stems & wanted))
        if len(best.stems & wanted) >= least:
            chosen.append(best)
            wanted = wanted - best.stems
    return " ".join(sentence.text for sentence in text.sentences if sentence in chosen)
