import random
from collections import Counter
from dataclasses import replace

import pytest

from salf.data.items import Item
from salf.errors import InputError
from salf.experiments.study.assignment import assign_balanced, assign_pairs
from salf.experiments.study.options import PacketOptions
from support.news import make_items, write_items
from support.study import study, with_columns


def stories(fakes, reals, versions=1):
    return [
        Item(f"{label}{n}.{version}", "text", label, f"{label}{n}.0" if version else None)
        for label, count in (("fake", fakes), ("real", reals))
        for n in range(count)
        for version in range(versions)
    ]


def readings(packets, prefix=""):
    return Counter(item_id for packet in packets.values() for item_id in packet if item_id.startswith(prefix))


def test_the_detection_studys_own_numbers_give_its_84_raters():
    packets = assign_balanced(stories(252, 35), PacketOptions(), seed=0)
    assert len(packets) == 84
    assert set(readings(packets, "fake").values()) == {3}
    assert set(readings(packets, "real").values()) == {21, 22}
    assert len({frozenset(packet) for packet in packets.values()}) == 84
    assert {packet[0][:4] for packet in packets.values()} == {"fake", "real"}
    assert packets == assign_balanced(stories(252, 35), PacketOptions(), seed=0)
    assert packets != assign_balanced(stories(252, 35), PacketOptions(), seed=1)


@pytest.mark.parametrize("seed", range(25))
def test_packets_are_balanced_and_never_hold_two_versions_of_a_story(seed):
    rng = random.Random(seed)
    options = PacketOptions(fakes=rng.randint(1, 6), reals=rng.randint(1, 6), reads=rng.randint(1, 4))
    items = stories(options.fakes * rng.randint(1, 4), rng.randint(6, 20), versions=rng.randint(1, 3))
    packets = assign_balanced(items, options, seed)
    for packet in packets.values():
        assert Counter(item_id[:4] for item_id in packet) == {"fake": options.fakes, "real": options.reals}
        assert len({item_id.partition(".")[0] for item_id in packet}) == len(packet)
    counts = readings(packets)
    assert {counts[item.id] for item in items if item.is_fake} == {options.reads}
    of_reals = [counts[item.id] for item in items if not item.is_fake]
    assert max(of_reals) - min(of_reals) <= 1

    pairs = assign_pairs(items, options, seed)
    assert set(readings(pairs).values()) == {options.reads}
    assert all(len({i.partition(".")[0] for i in p}) == len(p) <= options.fakes + options.reals for p in pairs.values())


def test_a_fake_made_from_a_real_story_is_kept_from_that_storys_reader():
    items = [replace(i, source_id=i.id.replace("fake", "real")) if i.is_fake else i for i in stories(18, 18)]
    sources = {item.id: item.source for item in items}
    assert all(len({sources[i] for i in p}) == 18 for p in assign_balanced(items, PacketOptions(), 0).values())


@pytest.mark.parametrize(
    ("items", "options", "advice"),
    [
        (stories(80, 20), {}, "240 readings.*--fakes 8 .*--uneven"),
        (stories(18, 5), {}, "9 real stories, but there are 5"),
        (stories(18, 20), {"raters": 5}, "54 readings, but 5 raters .* 45"),
        (stories(3, 20, versions=6), {}, "9 fake stories, but there are 3"),
        ([*stories(9, 9), *(Item(f"v{n}", "text", "fake", "fake0.0") for n in range(9))], {}, "10 versions"),
    ],
)
def test_numbers_that_cannot_work_out_are_explained(items, options, advice):
    with pytest.raises(InputError, match=advice):
        assign_balanced(items, PacketOptions(**options), 0)


def test_uneven_reads_some_fakes_once_more():
    counts = readings(assign_balanced(stories(80, 20), PacketOptions(uneven=True), 0), "fake")
    assert Counter(counts.values()) == {3: 77, 4: 3}


def test_assigning_again_keeps_the_links_and_never_replaces_another_study(tmp_path):
    items, out = write_items(tmp_path / "items.jsonl", make_items(36)), tmp_path / "study"
    packets, _ = study("assign", items, "--out", out)
    links = (out / "links.csv").read_text()
    assert study("assign", items, "--out", out)[0] == packets
    assert "different study" in study("assign", items, "--out", out, "--seed", 1, expect=2)[1]
    assert (out / "links.csv").read_text() == links
    study("assign", items, "--out", tmp_path / "twin")
    assert (tmp_path / "twin/links.csv").read_text() != links


@pytest.mark.parametrize(
    ("image", "complaint"), [("../outside.txt", "not a file under"), ("notes.txt", "cannot be read as an image")]
)
def test_an_image_column_cannot_publish_other_files(tmp_path, image, complaint):
    (tmp_path / "set").mkdir()
    for path in (tmp_path / "outside.txt", tmp_path / "set/notes.txt"):
        path.write_text("private")
    items = write_items(tmp_path / "set/items.jsonl", with_columns(make_items(18), image=lambda *_: image))
    assert complaint in study("assign", items, "--out", tmp_path / "study", expect=2)[1]
    assert not (tmp_path / "study").exists()


def test_repeated_ids_are_refused(tmp_path):
    items = write_items(tmp_path / "items.jsonl", make_items(18) + make_items(2, seed=1))
    assert "2 items have the id 'n0'" in study("assign", items, "--out", tmp_path / "study", expect=2)[1]


def test_no_rater_gets_two_copies_of_a_text_and_blank_items_are_reported(tmp_path):
    items = make_items(8)
    items += [*(replace(item, id=f"{item.id}-again") for item in items), Item("blank", "", "real")]
    file = write_items(tmp_path / "items.jsonl", items)
    lines, said = study("assign", file, "--fakes", 4, "--reals", 4, "--out", tmp_path / "out")
    assert {len({name.removesuffix("-again") for name in line["items"]}) for line in lines} == {8}
    assert "Left out 1 item with no text" in said
