"""The gate's optional second stage: an entailment model settles what word matching leaves in doubt. English only."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from salf.errors import InputError
from salf.programs.classifier import TextClassifier
from salf.programs.fidelity.findings import Doubt, Suspicion
from salf.programs.fidelity.passage import Passage, Sentence

SUGGESTED_MODEL = "cross-encoder/nli-deberta-v3-xsmall"

_MOST_TOKENS = 160
_CLASSES = ("contradiction", "entailment", "neutral")


class _Rule(NamedTuple):
    worth_asking: float
    """The model is not asked about weaker doubts."""
    weight: float
    """Of the doubt's own strength, which is added to the model's evidence."""
    decisive: float


# Set for SUGGESTED_MODEL, on the tuning half of experiments/benchmarks/gate.py.
_RULES: dict[Suspicion, _Rule] = {
    "unsupported": _Rule(-0.5, 0.5, 7.2),
    "negation_added": _Rule(0.0, 3.0, 2.2),
    "negation_dropped": _Rule(0.9, 3.0, 3.5),
    "swapped": _Rule(-0.25, 3.0, 2.7),
}


class _Answer(NamedTuple):
    """Log-probabilities."""

    contradiction: float
    entailment: float
    no_contradiction: float


class Entailment:
    def __init__(self, name: str) -> None:
        self._classifier = TextClassifier(name, _MOST_TOKENS)
        classes = [each.lower() for each in self._classifier.classes]
        if sorted(classes) != list(_CLASSES):
            raise InputError(f"{name} is no entailment model: its classes must be {', '.join(_CLASSES)}")
        self._order = [classes.index(each) for each in _CLASSES]
        self._ask = lru_cache(maxsize=4096)(self._ask_model)

    def upheld(self, original: Passage, doubts: Sequence[Doubt]) -> list[Doubt]:
        return [
            doubt
            for doubt in doubts
            for rule in [_RULES[doubt.suspicion]]
            if doubt.strength > rule.worth_asking
            and self._evidence(original, doubt) + rule.weight * doubt.strength > rule.decisive
        ]

    def _evidence(self, original: Passage, doubt: Doubt) -> float:
        premise = _closest_sentences(original, doubt.sentence)
        answer = self._ask(premise, doubt.sentence)
        if doubt.suspicion == "unsupported":
            return -answer.entailment
        if doubt.mended is None:
            return answer.contradiction - answer.no_contradiction
        # Small models accept swapped actors too readily, but still like the right order better.
        mended = self._ask(premise, doubt.mended)
        return (answer.contradiction - answer.entailment) - (mended.contradiction - mended.entailment)

    def _ask_model(self, premise: str, claim: str) -> _Answer:
        from scipy.special import log_softmax, logsumexp

        contradiction, entailment, neutral = log_softmax(self._classifier.logits([(premise, claim)])[0])[self._order]
        return _Answer(contradiction, entailment, logsumexp([entailment, neutral]))


@cache
def entailment(name: str) -> Entailment:
    return Entailment(name)


def _closest_sentences(original: Passage, claim: str) -> str:
    """The one or two sentences of `original` that cover most of `claim`, in their order."""
    wanted = Sentence(claim).stems
    chosen: list[Sentence] = []
    for least in (0, 2):
        best = max(original.sentences, key=lambda sentence: len(sentence.stems & wanted))
        if len(best.stems & wanted) >= least:
            chosen.append(best)
            wanted = wanted - best.stems
    return " ".join(sentence.text for sentence in original.sentences if sentence in chosen)
