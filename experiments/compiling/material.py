"""The items and the starting detector of a compile. All bad input is refused here, before a model is called."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from salf.data.items import Item
from salf.data.options import ReadOptions
from salf.data.reading import read_items, read_rewrites
from salf.data.splits import make_splits
from salf.experiments.compiling.config import CompileConfig
from salf.experiments.compiling.updating import Update
from salf.programs.cascade import Cascade, prompted_part
from salf.programs.debate import DebateDetector
from salf.programs.detector import Detector, PromptedDetector
from salf.programs.direct import DirectDetector
from salf.programs.evidence import Evidence
from salf.programs.prompts import instructions_of, read_rules, with_instructions, with_standing_rules
from salf.programs.storage import read_detector


@dataclass(frozen=True)
class Sides:
    """Each side holds originals, then their rewrites."""

    train: list[Item]
    val: list[Item]
    test: list[Item]
    notices: list[str]


def read_sides(config: CompileConfig) -> Sides:
    items = read_items(config.data, config)
    val, test = (read_items(file, config) if file else None for file in (config.val, config.test))
    update = Update.of(Path(config.earlier), items, [*(val or ()), *(test or ())]) if config.earlier else None
    splits = make_splits(
        update.fresh if update else items,
        val=val,
        test=test,
        rewrites=[item for file in config.rewrites for item in read_rewrites(file, config)],
        split_by=config.split_by,
        seed=config.seed,
    )

    def with_rewrites(originals: list[Item]) -> list[Item]:
        ids = {item.id for item in originals}
        return [replace(item, source_id=None) for item in originals] + [
            r for r in splits.rewrites if r.source_id in ids
        ]

    sides = Sides(with_rewrites(splits.train), with_rewrites(splits.val), with_rewrites(splits.test), splits.notices)
    return (
        replace(sides, train=[*update.known, *sides.train], notices=[*update.notices, *sides.notices])
        if update
        else sides
    )


def one_sided_rewrites(rewrites: Sequence[Item]) -> list[str]:
    """A notice if the training rewrites give the label away."""
    if len({item.label for item in rewrites}) != 1:
        return []
    label = rewrites[0].label
    return [f"Only {label} training items have rewrites, so the detector may learn that reworded means {label}."]


def starting_detector(config: CompileConfig) -> Detector:
    earlier = prompted_part(read_detector(config.earlier)[0]) if config.earlier else None
    evidence = earlier.evidence if earlier else None
    if config.evidence:
        options = ReadOptions(encoding=config.encoding, fake_label=config.fake_label, real_label=config.real_label)
        evidence = Evidence.of(read_items(config.evidence, options, labelled=False))
    program: PromptedDetector
    if config.detector == "direct":
        program = DirectDetector(config.read_words, evidence)
    else:
        reads_article = config.optimizer != "paper"
        program = DebateDetector(config.debate, reads_article, config.read_words, config.turn_tokens, evidence)
    if earlier:
        program = with_instructions(program, instructions_of(earlier))
    if config.rules:
        program = with_standing_rules(program, read_rules(config.rules))
    return (
        Cascade(program, config.encoder)
        if isinstance(program, DebateDetector) and config.detector == "cascade"
        else program
    )
