import random
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import pytest

from salf.data.duplicates import near_duplicate_groups
from salf.data.hygiene import tidy
from salf.data.items import Item
from salf.data.splits import balanced_sample, hold_out, make_splits
from salf.errors import InputError
from support.news import make_items


def near_copy(item, name):
    return replace(item, id=name, text=f"Update {name}: {item.text} https://short.example/{name}")


def rewrite_of(item, name):
    """The same words backwards, so that no run of three is shared."""
    return Item(name, " ".join(reversed(item.text.split())) + f" {name}", item.label, item.id)


def with_column(items, name, values):
    return [replace(item, columns={name: value}) for item, value in zip(items, values, strict=True)]


def side_of(splits):
    return {item.id: side for side in ("train", "val", "test") for item in getattr(splits, side)}


def test_tidy_counts_what_it_drops_by_label():
    rows = [("Kept", "real"), (" kept ", "real"), ("", "fake"), ("Both", "fake"), ("both", "real"), ("Other", "fake")]
    items = [Item(str(number), text, label) for number, (text, label) in enumerate(rows)]
    kept, notices = tidy([*items, Item("r", "Reworded", "real", source_id="1")])
    assert [(item.id, item.source_id) for item in kept] == [("0", None), ("5", None), ("r", "0")]
    assert notices == [
        "Left out 1 item with no text (1 fake, 0 real): id '2'.",
        "Left out 1 item with the same text as another (0 fake, 1 real): id '1'.",
        "Left out 2 items with a text that is labelled both fake and real (1 fake, 1 real): ids '3', '4'.",
    ]
    assert tidy(kept) == (kept, [])


def test_groups_join_near_copies_and_rewrites_and_nothing_else():
    first, second, third = make_items(3)
    chinese = "市图书馆下月起将在周日开放，此前六个月的试运行每个周末吸引了大约三百名读者，馆长表示经费来自现有预算。"
    others = [chinese, f"【转发】{chinese[:-6]}", "港口道路将于四月开始重新铺设，工期约九周。", "!!", "??"]
    lost = [Item(name, name, source_id="gone") for name in ("one", "two")]
    items = [first, second, third, near_copy(first, "a"), rewrite_of(second, "b"), *lost]
    items += [Item(first.id, text) for text in others]
    assert near_duplicate_groups(items) == [0, 1, 2, 0, 1, 3, 3, 4, 4, 5, 6, 7]
    assert near_duplicate_groups([]) == []


def test_split_is_stratified_and_seeded():
    items = [item for number, item in enumerate(make_items(400)) if not item.is_fake or number < 80]
    splits = make_splits(items, seed=1)
    for side in splits.val, splits.test:
        assert Counter(item.label for item in side) == {"real": 30, "fake": 6}
    assert len(side_of(splits)) == len(items)
    assert splits == make_splits(items, seed=1) != make_splits(items, seed=2)


@pytest.mark.parametrize("seed", range(8))
def test_a_story_stays_on_one_side(seed):
    rng = random.Random(seed)
    items = make_items(rng.randint(20, 80), seed)
    copies = {f"c{n}": rng.choice(items) for n in range(25)}
    inside, given = ([rewrite_of(rng.choice(items), f"{kind}{n}") for n in range(20)] for kind in "ig")
    rows = [*items, *inside, *(near_copy(item, name) for name, item in copies.items())]
    rng.shuffle(rows)
    splits = make_splits(rows, rewrites=given, seed=seed)
    side = side_of(splits)
    assert all(side[name] == side[item.id] for name, item in copies.items())
    assert set(splits.rewrites) == {*inside, *given}
    assert len(side) == len(items) + len(copies)
    rest, held = hold_out(rows, 0.3, seed)
    assert 0.2 < len(held) / len(rows) < 0.4
    assert not {item.source for item in rest} & {item.source for item in held}


def test_given_files_win_over_their_near_duplicates():
    items, val, test = make_items(40), make_items(10, 1, prefix="v"), make_items(10, 2, prefix="t")
    leaks = [near_copy(test[0], "x"), near_copy(val[1], "y")]
    splits = make_splits(
        items + leaks, val=[*val, near_copy(test[1], "z")], test=test, rewrites=[rewrite_of(leaks[0], "r")]
    )
    assert (splits.train, splits.val, splits.test, splits.rewrites) == (items, val, test, [])
    assert "1 training item with a near-duplicate among the test items (0 fake, 1 real)" in splits.notices[0]
    assert len(splits.notices) == 4


def test_ids_that_restart_or_repeat_do_not_mislead_rewrites():
    items, test = make_items(30), make_items(10, seed=1)
    items[4] = replace(items[4], id=items[2].id)
    originals = [items[0], test[0], items[2], items[4]]
    rewrites = [replace(rewrite_of(item, "r"), id=item.id) for item in originals]
    splits = make_splits(items, test=test, rewrites=rewrites)
    by_id = {item.id: item for item in (*splits.train, *splits.val, *splits.test, *splits.rewrites)}
    assert len(by_id) == 44
    assert [by_id[rewrite.source_id].text for rewrite in splits.rewrites] == [item.text for item in originals]


def test_a_rewrite_of_a_dropped_item_is_not_given_to_its_namesake():
    items, test = make_items(30), make_items(10, seed=1)
    dropped = replace(items[0], text="Wholly different words about a harbour road.")
    rows = [dropped, replace(dropped, id="twin", label="fake"), *items[1:]]
    assert make_splits(rows, test=test, rewrites=[rewrite_of(dropped, "r")]).rewrites == []


def test_rewrites_inherit_labels_and_bad_ones_are_reported():
    items = [replace(item, source_id=item.id) for item in make_items(30)]
    inside = rewrite_of(items[1], "inside")
    rewrites = [
        replace(rewrite_of(inside, "second hand"), label=None),
        replace(rewrite_of(items[0], "flipped"), label="fake"),
        replace(rewrite_of(items[0], "orphan"), source_id="nobody"),
    ]
    splits = make_splits([*items, inside], rewrites=rewrites)
    assert [(item.id, item.source_id, item.label) for item in splits.rewrites] == [
        ("inside", "n1", "fake"),
        ("second hand", "n1", "fake"),
    ]
    assert ["'orphan'" in splits.notices[1], "'flipped'" in splits.notices[2]] == [True, True]
    with pytest.raises(InputError, match="source_id"):
        make_splits(items, rewrites=make_items(3))


def test_a_falsified_version_stays_an_item_beside_its_original():
    items = make_items(40)
    falsified = [replace(rewrite_of(item, f"f{item.id}"), label="fake") for item in items if not item.is_fake]
    side = side_of(make_splits(items + falsified))
    assert all(side[item.id] == side[item.source_id] for item in falsified)


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y 10:30", "%B %d, %Y", "%Y%m%d", "%Y年%m月%d日"])
def test_the_latest_dates_are_held_out(style):
    days = [(date(2023, 12, 20) + timedelta(number // 2)).strftime(style) for number in range(40)]
    items = with_column(make_items(41), "date", [*days, "unknown"])
    splits = make_splits(items[::-1], split_by="Date")
    assert (splits.val[::-1], splits.test[::-1]) == (items[28:34], items[34:40])
    assert "no readable 'date'" in splits.notices[0]


@pytest.mark.parametrize("outlets", [3, 10])
def test_outlets_are_held_out_whole(outlets):
    items = with_column(make_items(120), "outlet", [number // 2 % outlets for number in range(120)])
    splits = make_splits(items, split_by="outlet")
    found = [{item.columns["outlet"] for item in side} for side in (splits.train, splits.val, splits.test)]
    assert all(found)
    assert sum(map(len, found)) == outlets


def test_a_column_may_name_the_sides():
    items = with_column(make_items(40), "split", ["Test"] * 10 + ["train"] * 30)
    splits = make_splits(items, split_by="split")
    assert splits.test == items[:10]
    assert splits.val
    assert "drawn at random" in splits.notices[-1]


def test_texts_from_one_template_are_split_with_a_warning():
    items = [replace(item, text=f"{make_items(1)[0].text} Number {item.id}.") for item in make_items(40)]
    splits = make_splits(items)
    assert (len(splits.val), len(splits.test)) == (6, 6)
    assert "too alike" in splits.notices[-1]
    assert len(hold_out(items, 0.5)[1]) == 20


def test_one_huge_story_does_not_force_a_leak():
    items = make_items(12)
    copies = [near_copy(items[number % 2], f"c{number}") for number in range(100)]
    splits = make_splits(items + copies)
    assert {side_of(splits)[item.id] for item in copies} == {"train"}
    assert "could be held out" in splits.notices[-1]


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (make_items(40)[::2], {}, r"one class only \(0 fake, 20 real\).*at least 10 of each"),
        (make_items(19), {}, r"too few items \(9 fake, 10 real\).*at least 10 of each"),
        (make_items(10) * 3, {}, "too few items"),
        ([], {}, "too few items"),
        (make_items(20), {"test": make_items(1, 1)}, "test file has one class only"),
        (make_items(20), {"test": make_items(20)}, "training side has too few"),
        (make_items(20), {"split_by": "date"}, "no such column"),
        (with_column(make_items(20), "site", "a" * 20), {"split_by": "site"}, "holds nothing out"),
        (with_column(make_items(20), "site", "ab" * 10), {"split_by": "site"}, "site"),
        (
            with_column(make_items(20), "day", ["01/02/2024", "02/01/2024"] * 10),
            {"split_by": "day"},
            "day or the month",
        ),
    ],
)
def test_refusals(items, options, message):
    with pytest.raises(InputError, match=message):
        make_splits(items, **options)


def test_the_smallest_allowed_data_fills_every_side():
    splits = make_splits(make_items(20))
    assert all({item.label for item in side} == {"fake", "real"} for side in (splits.train, splits.val, splits.test))


def test_balanced_sample():
    items = [item for number, item in enumerate(make_items(60)) if not item.is_fake or number < 12]
    assert Counter(item.label for item in balanced_sample(items, 10, 3)) == {"fake": 5, "real": 5}
    assert Counter(item.label for item in balanced_sample(items, 20, 3)) == {"fake": 6, "real": 14}
    assert balanced_sample(items, 20, 3)[:10] == balanced_sample(items, 10, 3) != balanced_sample(items, 10, 4)
    assert set(balanced_sample(items, 99, 3)) == set(items)


@pytest.mark.parametrize("outlet", [lambda n: n % 5, lambda n: (n + 2) % 6], ids=["other labels", "sources of sources"])
def test_a_source_id_that_numbers_outlets_makes_no_rewrites(outlet):
    rng = random.Random(0)
    texts = [" ".join(f"w{rng.randrange(5000)}" for _ in range(30)) for _ in range(100)]
    items = [Item(str(n), text, ("fake", "real")[n % 2], str(outlet(n))) for n, text in enumerate(texts)]
    splits = make_splits(items)
    plain = make_splits([replace(item, source_id=None) for item in items])
    assert (splits.train, splits.test, splits.rewrites) == (plain.train, plain.test, [])
    assert "source_id is ignored" in splits.notices[0]


def test_rewrites_in_the_main_file_are_counted_even_if_they_share_no_word_with_their_originals():
    items = make_items(40)
    translated = [Item(f"r{item.id}", f"Ganz anders {item.id}", item.label, item.id) for item in items[:6]]
    splits = make_splits([*items, *translated])
    assert len(splits.rewrites) == 6
    assert "Took 6 rows for rewrites" in splits.notices[0]
