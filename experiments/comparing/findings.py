"""A comparison in words, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Iterator

from salf.experiments.comparing.config import START
from salf.experiments.comparing.record import CompareRecord, Standing
from salf.experiments.comparing.scoring import CLEAN
from salf.experiments.compiling.findings import few_test_items
from salf.metrics.intervals import Interval
from salf.wording import counted, unusable_causes

FEW_VALIDATIONS = 10
FEW_UPDATES = 1


def seeds_of(record: CompareRecord) -> int:
    return len({entry.seed for entry in record.entries})


def verdict(record: CompareRecord) -> str:
    """Who won, or that nobody can be said to have."""
    if not record.standings:
        return "The cap was reached before the first seed was finished."
    if all(one.optimizer == START for one in record.standings):
        return "Only the start was scored."
    first, *others = record.standings
    rivals = [one for one in others if one.optimizer != START]
    if not rivals:
        return _against(first.optimizer, "the start", first.gain)
    best = max(rivals, key=lambda one: one.score.value)
    assert best.lead is not None
    return _against(first.optimizer, best.optimizer + (", the best of the others," * (len(rivals) > 1)), best.lead)


def saving(record: CompareRecord) -> str | None:
    if (found := record.saving) is None:
        return None
    rival = f"{found.rival} first reached its final score of {found.score:.3f} at {found.rival_tokens:,} tokens"
    standings = {one.optimizer: one for one in record.standings}
    is_proven = standings[found.rival].gain.excludes_zero
    doubt = "" if is_proven else f" That says little, as {found.rival} was not shown to beat the start."
    if found.tokens is None:
        return f"On the mean curves, {rival}; salf never reached it.{doubt}"
    ours = f"salf at {found.tokens:,}, or {found.tokens / found.rival_tokens:.0%} of that"
    final = standings["salf"].curve[-1][1]
    fell = f", but fell back to {final:.3f}" if round(final, 3) < round(found.score, 3) else ""
    return f"On the mean curves, {rival}; {ours}{fell}.{doubt}"


def cautions(record: CompareRecord) -> list[str]:
    optimizers = [one for one in record.standings if one.optimizer != START]
    found = []
    if optimizers and (validations := record.config["max_tokens"] / max(1, record.validation_tokens)) < FEW_VALIDATIONS:
        found.append(
            f"The budget bought too few steps: it pays for scoring only {validations:.1f} prompts on the held-out "
            "items. Raise --max-tokens."
        )
    if idle := [one for one in optimizers if one.updates < FEW_UPDATES]:
        found.append(f"Less than one change a run was kept by {_names(idle)}: too few steps to judge by.")
    if unproven := [one for one in optimizers if not one.gain.excludes_zero]:
        found.append(f"The gain over the start is within noise for {_names(unproven)}.")
    found += [*_thinned_curves(record), *_unusable_verdicts(record)]
    if record.entries:
        found += few_test_items(record.test_counts[CLEAN])
    if seeds_of(record) == 1:
        found.append("With one seed, the intervals cover the choice of test articles but not the luck of the search.")
    return found


def _thinned_curves(record: CompareRecord) -> Iterator[str]:
    if thinned := [one for one in record.entries if one.unscored]:
        yield (
            f"The curves leave out {counted(sum(one.unscored for one in thinned), 'program')} of "
            f"{', '.join(dict.fromkeys(one.optimizer for one in thinned))}, so a score may have been reached sooner. "
            f"Repeat with --curve-points {max(len(one.curve) + one.unscored for one in thinned)} to score them."
        )


def _unusable_verdicts(record: CompareRecord) -> Iterator[str]:
    for name in (one.optimizer for one in record.standings):
        own = [Counter(entry.unusable) for entry in record.entries if entry.optimizer == name]
        if causes := unusable_causes(sorted(sum(own, Counter[str]()).items())):
            total = len(own) * sum(record.test_counts.values())
            yield f"Of {name}'s {total:,} test verdicts, some were unusable and scored as wrong: {causes}."


def _against(name: str, other: str, lead: Interval) -> str:
    figures = f"{lead.value:+.3f} (95% interval {lead.low:+.3f} to {lead.high:+.3f})"
    if not lead.excludes_zero:
        return f"The difference between {name} and {other} is within noise: {figures}."
    return f"{name} ends {'ahead of' if lead.value > 0 else 'behind'} {other.rstrip(',')}: {figures}."


def _names(standings: list[Standing]) -> str:
    return ", ".join(one.optimizer for one in standings)
