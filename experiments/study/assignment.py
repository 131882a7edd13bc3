"""Dealing items into packets, one for each rater. No packet holds two items of one source."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from salf.data.items import Item
from salf.errors import InputError
from salf.experiments.study.options import PacketOptions

Packets = dict[str, list[str]]
"""Each rater's item ids, in reading order."""


def assign_balanced(items: Sequence[Item], options: PacketOptions, seed: int) -> Packets:
    """Packets with set numbers of fake and real items. Real items are read as evenly as they can be."""
    fakes, reals = [item for item in items if item.is_fake], [item for item in items if not item.is_fake]
    for label, flag, pool, wanted in (
        ("fake", "--fakes", fakes, options.fakes),
        ("real", "--reals", reals, options.reals),
    ):
        stories = len({item.source for item in pool})
        if stories < wanted:
            raise InputError(
                f"a packet needs {wanted} {label} stories, but there are {stories} (an item, its copies and its "
                f"rewrites are one story): add items or lower {flag}"
            )
    rng = np.random.default_rng(seed)
    packets: list[list[Item]] = [[] for _ in range(_count_packets(len(fakes), options))]
    _deal(fakes, packets, [options.fakes] * len(packets), rng, exactly=not options.uneven)
    _deal(reals, packets, [options.reals] * len(packets), rng, exactly=False)
    return _shuffled(packets, rng)


def assign_pairs(items: Sequence[Item], options: PacketOptions, seed: int) -> Packets:
    """Packets for the meaning task. Labels play no part, so packets shrink until the numbers work out."""
    readings = len(items) * options.reads
    size = options.fakes + options.reals
    fewest = max(math.ceil(readings / size), options.reads * max(map(len, _by_source(items))))
    count = options.raters or fewest
    if not fewest <= count <= readings:
        raise InputError(
            f"{len(items)} pairs read {options.reads} times, at most {size} to a packet and never two of one story, "
            f"need {fewest} to {readings} raters, not {count}: change --raters or --reads"
        )
    rng = np.random.default_rng(seed)
    packets: list[list[Item]] = [[] for _ in range(count)]
    _deal(items, packets, [readings // count + (rank < readings % count) for rank in range(count)], rng, exactly=True)
    return _shuffled(packets, rng)


def _count_packets(fakes: int, options: PacketOptions) -> int:
    readings = fakes * options.reads
    count = options.raters or math.ceil(readings / options.fakes)
    if count * options.fakes == readings or options.uneven:
        return count
    need = f"{fakes} fakes read {options.reads} times make {readings} readings"
    if options.raters:
        raise InputError(
            f"{need}, but {count} raters with {options.fakes} fakes each make {count * options.fakes}: "
            "change --raters, --reads or --fakes, or pass --uneven to share out the readings that there are"
        )
    sizes = [size for size in range(1, fakes + 1) if readings % size == 0]
    nearest = min(sizes, key=lambda size: abs(size - options.fakes))
    raise InputError(
        f"{need}, which do not fill packets of {options.fakes} fakes: pass --fakes {nearest} --reals {nearest}, "
        f"or --uneven to have {count * options.fakes - readings} of the readings repeated"
    )


def _deal(
    items: Sequence[Item], packets: list[list[Item]], sizes: Sequence[int], rng: np.random.Generator, *, exactly: bool
) -> None:
    """Add `sizes` items to the packets, each packet taking from the stories that are owed the most readings.

    That is Ryser's construction, which meets every quota if any dealing can. Ties fall at random, so that raters
    overlap with many others and not in closed groups.
    """
    if not any(sizes):
        return
    stories = _by_source(items)
    place = {versions[0].source: index for index, versions in enumerate(stories)}
    quota = sum(sizes) / len(items)
    crowded = max(stories, key=len)
    if exactly and quota * len(crowded) > len(packets):
        raise InputError(
            f"story {crowded[0].source!r} has {len(crowded)} versions, and no rater may read two of them, so they need "
            f"{round(quota * len(crowded))} raters, not {len(packets)}: lower --fakes, add items or pass --uneven"
        )
    reads = [np.zeros(len(versions)) for versions in stories]
    owed = np.array([quota * len(versions) for versions in stories])
    for packet, size in zip(packets, sizes, strict=True):
        priority = owed + rng.random(len(owed))
        priority[[place[item.source] for item in packet if item.source in place]] = -np.inf
        chosen = np.argpartition(-priority, size - 1)[:size]
        if np.isinf(priority[chosen]).any():
            raise InputError(
                "too many fake and real items are versions of one story to fill a packet without repeating a story: "
                "lower --fakes or --reals, or add items"
            )
        for story in sorted(chosen):
            version = int(np.argmin(reads[story] + rng.random(len(reads[story]))))
            reads[story][version] += 1
            owed[story] -= 1
            packet.append(stories[story][version])


def _by_source(items: Sequence[Item]) -> list[list[Item]]:
    stories = defaultdict(list)
    for item in items:
        stories[item.source].append(item)
    return list(stories.values())


def _shuffled(packets: list[list[Item]], rng: np.random.Generator) -> Packets:
    width = max(2, len(str(len(packets))))
    return {
        f"r{number:0{width}}": [packet[index].id for index in rng.permutation(len(packet))]
        for number, packet in enumerate(packets, 1)
    }
