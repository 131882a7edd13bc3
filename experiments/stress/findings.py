"""A stress test's answer in a sentence, and what to bear in mind when reading it."""

from salf.experiments.stress.record import StressRecord
from salf.experiments.stress.tables import round_name, short_name

_FEW_ITEMS = 50
_LOW_PASS_RATE = 0.5
_ONE_LABEL = 0.95


def answer(record: StressRecord) -> str:
    effects = [pair for target in record.targets for pair in record.attacks_on(target.name)]
    if not effects:
        return "No round of rewriting was finished."
    if all(attack.fidelity and not any(attack.fidelity.pass_rate.values()) for attack in record.attacks):
        return "No rewrite passed the fidelity gate, so this run says nothing about robustness."
    attack, effect = min(effects, key=lambda pair: pair[1].both_classes.change.value)
    worst = effect.both_classes
    if worst.change.value >= 0:
        return "These rewrites lowered no detector's macro-F1."
    return (
        f"{'The largest loss: r' if len(effects) > 1 else 'R'}ewording took the macro-F1 of "
        f"{short_name(record, effect.target)} from {worst.before.macro_f1:.3f} to {worst.after.macro_f1:.3f} "
        f"(round {round_name(record, attack)})" + ("." if worst.change.excludes_zero else ", which could be chance.")
    )


def cautions(record: StressRecord) -> list[str]:
    found = ["A simulated model took part: these figures are no evidence of accuracy."] if record.simulated else []
    if (count := sum(record.counts["reported"].values())) < _FEW_ITEMS:
        found.append(f"Only {count} items were scored, so only very large changes mean anything.")
    for target in record.targets:
        name, scores = short_name(record, target.name), target.scores
        if scores.coverage < 1:
            found.append(f"{name} gave no verdict on {1 - scores.coverage:.0%} of the originals; those count as wrong.")
        elif target.name != "majority" and max(scores.called_fake, 1 - scores.called_fake) >= _ONE_LABEL:
            mend = (
                " --train would fit its threshold."
                if target.kind in ("prompted", "debate") and "train" not in record.config
                else ""
            )
            found.append(f"{name} gives nearly every original the same label, so it has little to lose.{mend}")
    if record.attacks and record.attacks[-1].round > 1 and len(record.distinct_attacks()) == 1:
        found.append("Tuning found no better prompt for the rewriter, so the later rounds repeat round 1.")
    rates = [rate for attack in record.attacks if attack.fidelity for rate in attack.fidelity.pass_rate.values()]
    if rates and min(rates) < _LOW_PASS_RATE:
        found.append(
            "In some round most rewrites of a class failed the fidelity gate and their originals stood in, so the "
            "losses are understated. A stronger --rewriter-model would help."
        )
    return found
