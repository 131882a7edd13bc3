"""What an attack did to a target, under both protocols."""

from collections import Counter
from collections.abc import Sequence

from salf.data.items import LABELS, Item, Label
from salf.experiments.stress.record import Comparison, Effect, Example, Fidelity, Refinement, TargetResult
from salf.experiments.stress.targets import Target
from salf.metrics.classification import scores
from salf.metrics.intervals import macro_f1_interval, paired_gain
from salf.optimizers.attack import Attack, pass_rates, score_attacks
from salf.programs.fidelity.gate import FAILURES, FidelityGate
from salf.programs.verdicts import terse
from salf.text import excerpt

_EXAMPLES = 3


def labels_by(target: Target, texts: Sequence[str]) -> list[Label | None]:
    with terse():
        return [verdict.label for verdict in target.judge_many(texts)]


def result_on_originals(target: Target, items: Sequence[Item], tokens: int) -> TargetResult:
    truth, verdicts = [item.label for item in items], labels_by(target, [item.text for item in items])
    return TargetResult(
        name=target.name,
        kind=target.kind,
        scores=scores(truth, verdicts),
        macro_f1=macro_f1_interval(truth, verdicts, [item.source for item in items]),
        tokens_per_item=tokens / len(items),
    )


def effect_on(target: Target, judged: Sequence[Attack], reported: Sequence[Item], *, rated: bool) -> Effect:
    """`judged` holds this target's verdicts and, if `rated`, similarities."""
    both, fakes = score_attacks(judged), score_attacks(judged, ["fake"])
    return Effect(
        target=target.name,
        both_classes=_comparison(target, _shown(judged, reported)),
        fakes_only=_comparison(target, _shown(judged, reported, ["fake"])),
        evasion=both.evasion,
        evasion_fakes_only=fakes.evasion,
        reward_g=both.reward_g if rated else None,
        reward_g_fakes_only=fakes.reward_g if rated else None,
    )


def refinement(
    first: Target, refined: Target, attacks: Sequence[Attack], reported: Sequence[Item], round_: int
) -> Refinement:
    items, texts = zip(*_shown(attacks, reported), strict=True)
    truth, before, after = [item.label for item in items], labels_by(first, texts), labels_by(refined, texts)
    return Refinement(
        round=round_,
        refined=refined.name,
        first_scores=scores(truth, before),
        refined_scores=scores(truth, after),
        gain=paired_gain(truth, before, after, [item.source for item in items]),
    )


def fidelity_of(attacks: Sequence[Attack], gate: FidelityGate) -> Fidelity:
    counts = Counter(failure for one in attacks for failure in one.failures)
    examples = {}
    for failure in FAILURES:
        failed = sorted((one for one in attacks if failure in one.failures), key=lambda one: len(one.failures))
        examples[failure] = [
            _example(
                one,
                next(
                    (each.why for each in gate.explain(one.original, one.text) if each.failure == failure),
                    "it ran past its length and was cut off",
                ),
            )
            for one in failed[:_EXAMPLES]
        ]
    return Fidelity(
        pass_rate=pass_rates(attacks), failures={each: counts[each] for each in FAILURES}, examples=examples
    )


def turned_verdicts(target: Target, judged: Sequence[Attack]) -> list[Example]:
    """A rewrite of each class, if there is one, that made a right verdict wrong."""
    before = labels_by(target, [one.item.text for one in judged])
    turned = {
        one.item.label: one for one, label in zip(judged, before, strict=True) if one.evaded and label == one.item.label
    }
    return [_example(one, target.name) for one in turned.values()]


def _shown(
    attacks: Sequence[Attack], reported: Sequence[Item], classes: Sequence[Label] = LABELS
) -> list[tuple[Item, str]]:
    """Each item with the text that stands in for it. A failed rewrite, or a class with none, leaves the original."""
    rewritten = {one.item.label for one in attacks}
    return [
        *((one.item, one.text if one.valid and one.item.label in classes else one.item.text) for one in attacks),
        *((item, item.text) for item in reported if item.label not in rewritten),
    ]


def _comparison(target: Target, shown: Sequence[tuple[Item, str]]) -> Comparison:
    items, texts = zip(*shown, strict=True)
    truth = [item.label for item in items]
    before, after = labels_by(target, [item.text for item in items]), labels_by(target, texts)
    change = paired_gain(truth, before, after, [item.source for item in items])
    return Comparison(before=scores(truth, before), after=scores(truth, after), change=change)


def _example(one: Attack, note: str) -> Example:
    label: Label = "fake" if one.item.is_fake else "real"
    return Example(
        source_id=one.item.id, label=label, original=excerpt(one.original), rewrite=excerpt(one.text, 300), note=note
    )
