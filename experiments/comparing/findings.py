"""A comparison in words, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Iterator

from salf.experiments.comparing.config import START
from salf.experiments.comparing.record import CompareRecord, Standing
from salf.experiments.comparing.scoring import CLEAN, UNMET
from salf.experiments.compiling.findings import few_test_items
from salf.metrics.intervals import Interval
from salf.wording import counted, unusable_causes

FEW_VALIDATIONS = 10
FEW_UPDATES = 1
FEW_REWRITES = 30
MOST_OF_THE_BUDGET = 0.8


def kept_starting_rewriter(record: CompareRecord) -> list[str]:
    """The optimizers that played the game, and at no seed changed the rewriter."""
    changed = {entry.optimizer for entry in record.entries if not entry.kept_starting_rewriter}
    return [one.optimizer for one in record.standings if one.optimizer not in changed]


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
    if unchanged := kept_starting_rewriter(record):
        found.append(f"The starting rewriter was left unchanged by {', '.join(unchanged)}.")
    found += [*_unspent_budgets(record), *_thinned_curves(record), *_unusable_verdicts(record)]
    if record.entries:
        found += few_test_items(record.test_counts[CLEAN], record.of_rarer_class)
        if (rewrites := record.test_counts.get(UNMET, FEW_REWRITES)) < FEW_REWRITES:
            found.append(
                f"Half of the score rests on only {counted(rewrites, 'rewrite')}, so read the score on clean items too."
            )
    if record.seeds == 1:
        found.append("With one seed, the intervals cover the choice of test articles but not the luck of the search.")
    return found


def _unspent_budgets(record: CompareRecord) -> Iterator[str]:
    shares = {one.optimizer: one.tokens / record.config["max_tokens"] for one in record.standings}
    if short := [
        f"{name} {share:.0%}" for name, share in shares.items() if name != START and share < MOST_OF_THE_BUDGET
    ]:
        yield (
            f"Some used only part of their budget ({', '.join(short)}), since the next request did not fit in it, "
            "or they had nothing new to try."
        )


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
    figures = f"{lead.value:+z.3f} (95% interval {lead.low:+z.3f} to {lead.high:+z.3f})"
    if lead.low == lead.high == 0:
        return f"{name} and {other} made the same errors."
    if not lead.excludes_zero:
        return f"The difference between {name} and {other} is within noise: {figures}."
    return f"{name} ends {'ahead of' if lead.value > 0 else 'behind'} {other.rstrip(',')}: {figures}."


def _names(standings: list[Standing]) -> str:
    return ", ".join(one.optimizer for one in standings)
