"""The rounds of a stress test. Each result enters the record as it is found, so a budget stop loses none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import dspy

from salf.data.items import Item
from salf.data.splits import balanced_sample
from salf.experiments.stress.config import LIVE_ARENA_ITEMS, StressConfig
from salf.experiments.stress.items import STUDIED_PER_ROUND, StressItems
from salf.experiments.stress.measuring import (
    effect_on,
    fidelity_of,
    labels_by,
    refinement,
    result_on_originals,
    turned_verdicts,
)
from salf.experiments.stress.record import AttackResult, StressRecord, Tuning
from salf.experiments.stress.targets import Target, fit
from salf.models.meter import Meter
from salf.models.parallel import parallel_map
from salf.optimizers.attack import Attack, attack, judge_attacks, rate_similarity, rewrite_items, score_attacks
from salf.optimizers.events import Event, Notice, PromptTried
from salf.optimizers.game import Game
from salf.optimizers.rewriter_step import refine_rewriter
from salf.programs.arena import Arena, Outcome
from salf.programs.prompts import instructions_of
from salf.programs.rewriter import Rewriter


class Rounds:
    def __init__(
        self, config: StressConfig, items: StressItems, targets: Sequence[Target], meter: Meter, record: StressRecord
    ) -> None:
        self.config, self.items, self.targets, self.meter, self.record = config, items, targets, meter, record
        self.game = Game(gate=config.gate())
        self.made: list[list[Attack]] = []
        """The rewrites behind each of the record's attacks."""

    def play(self) -> None:
        for target in self.targets:
            fit(target, self.config, self.items)
            before = self.meter.tokens
            labels_by(target, [item.text for item in self.items.reported])
            self.record.targets.append(result_on_originals(target, self.items.reported, self.meter.tokens - before))
        if self.config.is_live:
            self._attack_live()
        else:
            self._replay()

    def _replay(self) -> None:
        originals = {item.id: item for item in self.items.reported}
        for number, (file, rewrites) in enumerate(zip(self.config.rewrites, self.items.recorded, strict=True), 1):
            pairs = [(originals[rewrite.source], rewrite) for rewrite in rewrites]
            attacks = [Attack(item, item.text, rewrite.text, []) for item, rewrite in pairs]
            self._measure(AttackResult(round=number, file=file, items=len(attacks)), attacks)

    def _attack_live(self) -> None:
        start = Rewriter(read_words=self.config.read_words)
        self._rewrite_reported(start, 1, None)
        tuned = [target for target in self.targets if target.name in (self.config.tune_against or self.config.target)]
        rewriters = {target.name: start for target in tuned}
        for number in range(2, self.config.rounds + 1):
            for target in tuned:
                rewriters[target.name] = self._tune(rewriters[target.name], target, number)
                self._rewrite_reported(rewriters[target.name], number, target.name)

    def _tune(self, rewriter: dspy.Module, target: Target, number: int) -> dspy.Module:
        pool = self.items.tuning
        cut = min(self.config.tune_items, 2 * len(pool) // 3)
        held, others = pool[:cut], pool[cut:]
        # Other items each round, or a rejected proposal would be made again.
        first = (number - 2) * STUDIED_PER_ROUND
        studied = [others[(first + index) % len(others)] for index in range(min(STUDIED_PER_ROUND, len(others)))]
        game = replace(self.game, round=number, listener=partial(self._note, target))
        kept, before = [rewriter], self.meter.tokens
        learnt = rewrite_items(game, rewriter, studied)
        refine_rewriter(game, rewriter, target, learnt, attack(game, rewriter, target, held), kept.append)
        self.record.tuning_tokens += self.meter.tokens - before
        return kept[-1]

    def _note(self, target: Target, event: Event) -> None:
        if isinstance(event, PromptTried):
            self.record.tunings.append(Tuning(target=target.name, prompt=event))
        elif isinstance(event, Notice):
            self.record.notices.append(f"Against {target.name}: {event.message}")

    def _rewrite_reported(self, rewriter: dspy.Module, number: int, tuned_against: str | None) -> None:
        (instructions,) = instructions_of(rewriter).values()
        for earlier, attacks in zip(self.record.attacks, self.made, strict=True):
            if earlier.instructions == instructions:
                self._keep(earlier.model_copy(update={"round": number, "tuned_against": tuned_against}), attacks)
                return
        before = Counter(self.meter.by_role())
        attacks = rewrite_items(self.game, rewriter, self.items.reported)
        attacks = rate_similarity(self.game, judge_attacks(self.game, self.targets[0], attacks))
        spent = Counter(self.meter.by_role()) - before
        result = AttackResult(
            round=number,
            tuned_against=tuned_against,
            instructions=instructions,
            items=len(attacks),
            similarity=score_attacks(attacks).similarity,
            fidelity=fidelity_of(attacks, self.game.gate),
            tokens_per_item={role: spent[role] / len(attacks) for role in ("rewriter", "similarity")},
        )
        self._measure(result, attacks)

    def _measure(self, result: AttackResult, attacks: list[Attack]) -> None:
        for target in self.targets:
            judged = judge_attacks(self.game, target, attacks)
            result.effects.append(effect_on(target, judged, self.items.reported, rated=self.config.is_live))
            result.examples += turned_verdicts(target, judged)
        self._keep(result, attacks)
        result.arena = self._arena([one for one in attacks if one.valid])

    def _keep(self, result: AttackResult, attacks: list[Attack]) -> None:
        self.record.attacks.append(result)
        self.made.append(attacks)
        first = next((target for target in self.targets if target.kind == "debate"), None)
        if first and any(shown is result for shown, _ in self.record.attacks_on(first.name)):
            self.record.refinements += [
                refinement(first, refined, attacks, self.items.reported, result.round)
                for refined in self.targets
                if refined.kind == "compiled"
            ]

    def _arena(self, attacks: Sequence[Attack]) -> dict[Outcome, int]:
        count = self.config.arena_items
        if count is None:
            count = LIVE_ARENA_ITEMS if self.config.is_live else 0
        by_id = {str(index): one for index, one in enumerate(attacks)}
        chosen = balanced_sample([Item(key, "", one.item.label) for key, one in by_id.items()], count, self.config.seed)
        arena = Arena(self.config.read_words)
        pairs = [by_id[item.id] for item in chosen]
        outcomes = parallel_map(lambda one: arena(original=one.original, rewrite=one.text).outcome, pairs, "Arena")
        return dict(Counter(filter(None, outcomes)))
