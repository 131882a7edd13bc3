"""The items and the starting detector of a compile. All bad input is refused here, before a model is called."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from salf.data.duplicates import near_duplicate_groups
from salf.data.hygiene import left_out, text_key
from salf.data.items import Item
from salf.data.options import ReadOptions
from salf.data.reading import read_items
from salf.data.splits import make_splits
from salf.errors import InputError
from salf.experiments.compiling.config import CompileConfig
from salf.files import write_json_lines
from salf.programs.cascade import Cascade, prompted_part
from salf.programs.debate import DebateDetector
from salf.programs.detector import Detector, PromptedDetector
from salf.programs.direct import DirectDetector
from salf.programs.evidence import Evidence
from salf.programs.prompts import instructions_of, read_rules, with_instructions, with_rules
from salf.programs.storage import read_detector

ITEMS_FILE = "items.jsonl.gz"


@dataclass(frozen=True)
class Sides:
    """Each side holds originals, then their rewrites."""

    train: list[Item]
    val: list[Item]
    test: list[Item]
    notices: list[str]


def read_sides(config: CompileConfig) -> Sides:
    splits = make_splits(
        read_items(config.data, config),
        val=read_items(config.val, config) if config.val else None,
        test=read_items(config.test, config) if config.test else None,
        rewrites=[item for file in config.rewrites for item in read_items(file, config, labelled=False)],
        split_by=config.split_by,
        seed=config.seed,
    )

    def with_rewrites(originals: list[Item]) -> list[Item]:
        ids = {item.id for item in originals}
        return [replace(item, source_id=None) for item in originals] + [
            r for r in splits.rewrites if r.source_id in ids
        ]

    sides = Sides(with_rewrites(splits.train), with_rewrites(splits.val), with_rewrites(splits.test), splits.notices)
    return _with_earlier_items(sides, Path(config.earlier)) if config.earlier else sides


def starting_detector(config: CompileConfig) -> Detector:
    earlier = prompted_part(read_detector(config.earlier)[0]) if config.earlier else None
    evidence = earlier.evidence if earlier else None
    if config.evidence:
        evidence = Evidence.of(read_items(config.evidence, ReadOptions(encoding=config.encoding), labelled=False))
    program: PromptedDetector
    if config.detector == "direct":
        program = DirectDetector(config.read_words, evidence)
    else:
        reads_article = config.optimizer != "paper"
        program = DebateDetector(config.debate, reads_article, config.read_words, config.turn_tokens, evidence)
    if earlier:
        program = with_instructions(program, instructions_of(earlier))
    if config.rules:
        program = with_rules(program, read_rules(config.rules))
    return (
        Cascade(program, config.encoder)
        if isinstance(program, DebateDetector) and config.detector == "cascade"
        else program
    )


def write_items(folder: Path, items: Sequence[Item]) -> None:
    """What the detector learnt from, for `--from`."""
    rows = (
        {"id": item.id, "text": item.text, "label": item.label}
        | ({"source_id": item.source_id, "synthetic": True} if item.source_id else {})
        for item in items
    )
    write_json_lines(folder / ITEMS_FILE, rows)


def _with_earlier_items(sides: Sides, folder: Path) -> Sides:
    """The earlier items train the new detector; it is validated and tested on new ones alone."""
    if not (folder / ITEMS_FILE).is_file():
        raise InputError(f"--from needs the whole folder of a finished compile, and {folder} has no {ITEMS_FILE}")
    prefix = "earlier:"
    while any(item.id.startswith(prefix) for item in (*sides.train, *sides.val, *sides.test)):
        prefix += ":"
    old = [
        Item(prefix + item.id, item.text, item.label, item.source_id and prefix + item.source_id)
        for item in read_items(folder / ITEMS_FILE)
    ]
    held = [*sides.val, *sides.test]
    groups = near_duplicate_groups([*held, *old])
    held_groups, repeated = set(groups[: len(held)]), {text_key(item.text) for item in sides.train}
    # Where an item comes again, its new label is the one that counts.
    gone = {
        item.source
        for item, group in zip(old, groups[len(held) :], strict=True)
        if group in held_groups or (not item.source_id and text_key(item.text) in repeated)
    }
    kept = [item for item in old if item.source not in gone]
    dropped = left_out([item for item in old if item.id in gone], "that the new data holds too", "earlier item")
    notices = [*sides.notices, f"Took {len(kept):,} items and the prompts from {folder.name}.", *dropped]
    return Sides([*kept, *sides.train], sides.val, sides.test, notices)
