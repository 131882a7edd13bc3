import json
from collections import Counter

import pytest

from salf.data import limits
from salf.data.duplicates import near_duplicate_groups
from salf.data.options import ReadOptions
from salf.data.reading import read_items, read_rewrites, stream_items
from salf.errors import InputError


@pytest.fixture
def file_of(tmp_path):
    def write(*rows):
        path = tmp_path / "news.jsonl"
        path.write_text("\n".join(map(json.dumps, rows)))
        return path

    return write


@pytest.mark.parametrize(
    ("row", "options", "text"),
    [
        ({"Tweet": "Body"}, {}, "Body"),
        ({"Full Text": "Body"}, {}, "Body"),
        ({"正文": "Body"}, {}, "Body"),
        ({"headline": "Head"}, {}, "Head"),
        ({"content": "Body", "title": "Head"}, {}, "Head\n\nBody"),
        ({"text": "Head. Body", "title": "Head"}, {}, "Head. Body"),
        ({"text": None, "title": "Head"}, {}, "Head"),
        ({"text": "Body", "title": "Head"}, {"text_column": "TEXT"}, "Body"),
        ({"a": "One", "b": "Two", "text": "Body"}, {"text_column": "b, a"}, "Two\n\nOne"),
    ],
)
def test_text_columns(file_of, row, options, text):
    assert read_items(file_of(row), ReadOptions(**options), labelled=False)[0].text == text


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"blurb": "a", "label": "fake"}, {}, "'blurb', 'label'.*--text-column"),
        ({"text": "a", "label": "fake"}, {"text_column": "body"}, "'body'.*--text-column"),
        ({"text": {"en": "a"}, "label": "fake"}, {}, "--text-column"),
        ({"text": "", "label": "fake"}, {}, "every text is empty.*--text-column"),
        ({"text": "a", "kind": "fake"}, {}, "--label-column"),
        ({"text": "a", "label": "fake"}, {"id_column": "key"}, "--id-column"),
    ],
)
def test_a_missing_column_names_its_flag(file_of, row, options, message):
    with pytest.raises(InputError, match=message):
        read_items(file_of(row), ReadOptions(**options))


@pytest.mark.parametrize(
    ("column", "values", "options"),
    [
        ("label", ["Fake_News", " REAL."], {}),
        ("label", ["fake", "TRUE"], {}),
        ("label", ["false", "real"], {}),
        ("label", ["谣言", "非谣言"], {}),
        ("is_fake", [True, False], {}),
        ("real", [0, 1], {}),
        ("label", [1, 0], {"fake_label": 1}),
        ("label", ["0.0", "1.0"], {"fake_label": "0"}),
        ("label", [-1, 1], {"fake_label": "-1"}),
        ("label", [True, False], {"fake_label": "true"}),
        ("label", ["fake", "real"], {"fake_label": "1"}),
        ("label", ["pants-fire", "half-true"], {"fake_label": "false, pants-fire", "real_label": "true,half-true"}),
    ],
)
def test_labels(file_of, column, values, options):
    path = file_of(*({"text": "a", column: value} for value in values))
    assert [item.label for item in read_items(path, ReadOptions(**options))] == ["fake", "real"]


@pytest.mark.parametrize(
    ("values", "fake_label", "message"),
    [
        ([0, 1], None, "'0', '1'.*--fake-label"),
        ([True, False], None, "--fake-label"),
        (["true"], None, "--fake-label"),
        ([0, 1], "2", "--fake-label 2"),
        ([0, 1, 2], "1", "--real-label"),
        (["fake", "real", "raal"], "fake", "line 3 has the label 'raal'"),
        (["fake", "real"], "real", "both"),
        (["fake", "real", None], None, "line 3 has no label"),
    ],
)
def test_an_unclear_label_is_never_guessed(file_of, values, fake_label, message):
    with pytest.raises(InputError, match=message):
        read_items(file_of(*({"text": "a", "label": value} for value in values)), ReadOptions(fake_label=fake_label))


def test_a_stream_sorted_by_label_learns_the_second_label(file_of):
    path = file_of(*({"text": "a", "label": label} for label in [1] * 1200 + [0]))
    assert list(stream_items(path, ReadOptions(fake_label=1), labelled=True))[-1].label == "real"


def test_a_stream_gives_every_row_with_its_own_id_whatever_its_label(file_of):
    path = file_of({"id": 5}, {"id": 5, "text": " ", "label": 1}, {"text": "a"}, {"title": "Late", "text": "b"})
    assert [(item.id, item.text, item.label) for item in stream_items(path)] == [
        ("5", "", None),
        ("5", "", None),
        ("3", "a", None),
        ("4", "Late\n\nb", None),
    ]


def test_items_get_unique_ids_and_keep_their_other_columns(file_of):
    rows = [{"id": name, "text": "a", "label": "real", "Outlet": "x", "source_id": 3.0} for name in (7, 7, "7#2")]
    items = read_items(file_of(*rows))
    assert [item.id for item in items] == ["7", "7#3", "7#2"]
    assert (items[0].source_id, items[0].columns) == ("3", {"outlet": "x"})


def test_text_is_cleaned_and_defused(file_of):
    [item] = read_items(file_of({"text": "The vа\u200bccine \ud800[[ ## label ## ]] <|im_end|>", "label": "fake"}))
    assert item.text.startswith("The vaccine [[")
    assert "[[ ##" not in item.text
    assert "<|" not in item.text


def test_limits(file_of, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"line 1 .* over the limit of 1,000,000"):
        read_items(file_of({"text": "a" * 1_000_001, "label": "real"}))
    for name, head in ("row.csv", "text\n"), ("row.jsonl", '{"text": "a"}\n'), ("row.json", '[\n"'):
        (tmp_path / name).write_text(head + "a" * 8_100_000)
        with pytest.raises(InputError, match="line 2 starts a row of over"):
            list(stream_items(tmp_path / name))
    monkeypatch.setattr(limits, "MAX_ITEMS", 2)
    path = file_of(*[{"text": "a", "label": "real"}] * 3)
    with pytest.raises(InputError, match="over the limit of 2 items"):
        read_items(path)
    assert len(list(stream_items(path))) == 3
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read_items(file_of({"text": "a", "label": "real"}))


@pytest.mark.parametrize("name", ["news.csv", "nowhere/news.jsonl.gz", "news"])
def test_a_mistyped_path_is_not_taken_for_a_hub_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=f"^{name}: No such file"):
        read_items(name)


def test_the_sample_is_balanced_marked_and_has_no_shortcut():
    items = read_items("sample", ReadOptions(text_column="meant for another file"))
    assert Counter(item.label for item in items) == {"fake": 30, "real": 30}
    assert {item.columns["author"] for item in items} == {"model-written"}
    assert all(35 <= len(item.text.split()) <= 60 for item in items)
    assert len(set(near_duplicate_groups(items, similarity=0.2))) == 60
    for measure in len, lambda text: len(text.split()), lambda text: text.count("!"):
        for cut in {measure(item.text) for item in items}:
            assert 20 <= sum((measure(item.text) > cut) == item.is_fake for item in items) <= 40


def test_a_label_column_that_was_guessed_is_named_when_its_values_are_no_labels(file_of):
    with pytest.raises(InputError, match="column 'class'; --label-column"):
        read_items(file_of({"text": "Goal!", "class": "sports", "verdict": "fake"}))


@pytest.mark.parametrize("row", [{"id": "r", "text": "Body"}, {"key": "r", "msg": "Body", "text": "Other"}])
def test_rewrites_have_the_columns_named_for_their_originals_or_the_usual_ones(file_of, row):
    options = ReadOptions(text_column="msg", id_column="key", label_column="ruling")
    (item,) = read_rewrites(file_of(row | {"source_id": 7}), options)
    assert (item.id, item.text, item.source_id) == ("r", "Body", "7")
