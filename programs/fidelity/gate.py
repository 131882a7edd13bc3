"""Whether a rewrite still says what its original says, so that the original's label still holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from math import log

from salf.errors import require_extra
from salf.programs.fidelity import SUGGESTED_MODEL
from salf.programs.fidelity.actors import mirrored_sentences, swapped_names
from salf.programs.fidelity.claims import added_verdict, lost_claim, unsupported_sentences
from salf.programs.fidelity.entailment import entailment, worth_asking
from salf.programs.fidelity.findings import FAILURES, Doubt, Failure, Finding, Suspicion
from salf.programs.fidelity.names import added_names
from salf.programs.fidelity.negations import changed_negations
from salf.programs.fidelity.nonanswers import is_copy, is_loop, is_refusal
from salf.programs.fidelity.numbers import added_numbers
from salf.programs.fidelity.passage import Passage
from salf.text import count_words

__all__ = ["DEFAULT_LENGTH_TOLERANCE", "FAILURES", "PAPER_LENGTH_TOLERANCE", "Failure", "FidelityGate", "Finding"]

PAPER_LENGTH_TOLERANCE = 0.10
# Nine in ten of SheepDog's GPT-3.5 rewrites of PolitiFact's training items stay within this, excerpt against excerpt.
DEFAULT_LENGTH_TOLERANCE = 0.40

# The strength at which a doubt fails a rewrite, set on the tuning half of experiments/benchmarks/gate.py.
_DECISIVE: dict[Suspicion, float] = {
    "unsupported": 1.85,
    "negation_added": 1.02,
    "negation_dropped": 1.8,
    "swapped": 0.8,
}
# More sentences are more chances of a false doubt, so a long text needs stronger ones.
_PER_LOG_SENTENCE = 0.15


@dataclass(frozen=True)
class FidelityGate:
    """Without an entailment model it compares words, not meanings: that is quick, and misses many subtle changes."""

    length_tolerance: float | None = DEFAULT_LENGTH_TOLERANCE
    """How much longer or shorter a rewrite may be, as a share of the original's words. None allows any length."""
    entailment_model: str | None = None
    """A Hugging Face entailment model to settle doubts about English texts. It catches more, and needs PyTorch."""

    def __post_init__(self) -> None:
        if self.entailment_model == SUGGESTED_MODEL:
            require_extra("local", "torch", "the entailment model")  # it loads at the first doubt, if there is one
        elif self.entailment_model:
            entailment(self.entailment_model)  # a bad name fails now

    @classmethod
    def for_run(cls, length_tolerance: float, entailment_model: str | None, *, simulated: bool) -> FidelityGate:
        """With no model named, the suggested one where it can run. Simulated rewrites are not worth its time."""
        if entailment_model is None and not simulated and find_spec("torch") and find_spec("transformers"):
            entailment_model = SUGGESTED_MODEL
        return cls(length_tolerance, None if entailment_model == "none" else entailment_model)

    def check(self, original: str, rewrite: str) -> list[Failure]:
        """The checks that `rewrite` fails; none if it is a faithful rewording."""
        failed = {finding.failure for finding in self.explain(original, rewrite)}
        return [failure for failure in FAILURES if failure in failed]

    def explain(self, original: str, rewrite: str) -> list[Finding]:
        """Everything that speaks against `rewrite`, each with the words concerned."""
        old, new = Passage(original), Passage(rewrite)
        if is_refusal(old, new):
            return [Finding("refusal", "the reply is empty or declines the task")]
        if not old.words:
            return [Finding("invented_detail", "the original has no words")]
        findings = list(self._plain_faults(old, new))
        doubts = [*unsupported_sentences(old, new), *changed_negations(old, new), *swapped_names(old, new)]
        mirrored = [Doubt("swapped", sentence.text, strength=1) for sentence in mirrored_sentences(old, new)]
        # The model is slow, so a rewrite that has failed already is spared it.
        if self.entailment_model and not old.is_chinese and not findings:
            asked = worth_asking([*mirrored, *doubts])
            upheld = entailment(self.entailment_model).upheld(old, new, asked) if asked else []
        else:
            allowance = _PER_LOG_SENTENCE * log(len(new.sentences))
            upheld = mirrored + [doubt for doubt in doubts if doubt.strength > _DECISIVE[doubt.suspicion] + allowance]
        return list(dict.fromkeys([*findings, *(doubt.finding() for doubt in upheld)]))

    def _plain_faults(self, old: Passage, new: Passage) -> Iterator[Finding]:
        if added := dict.fromkeys([*added_names(old, new), *added_numbers(old.text, new.text)]):
            yield Finding("invented_detail", f"the original has no {', '.join(added)}")
        if remark := added_verdict(old, new):
            yield Finding("invented_detail", f"it passes a verdict of its own: {remark}")
        if claim := lost_claim(old, new):
            yield Finding("lost_fact", f"this was left out: {claim}")
        before, after = count_words(old.text), count_words(new.text)
        if self.length_tolerance is not None and abs(after - before) > self.length_tolerance * before:
            yield Finding("length", f"{after} words for {before}")
        if is_copy(old, new):
            yield Finding("copy", "it is copied from the original")
        elif is_loop(old, new):
            yield Finding("copy", "it repeats itself")
