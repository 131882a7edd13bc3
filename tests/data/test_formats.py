import csv
import gzip
import io
import json
import os
import subprocess
import sys
import tracemalloc
from datetime import date

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from salf.data.options import ReadOptions
from salf.data.reading import read_items, read_rows, stream_items
from salf.errors import InputError
from salf.text import clean, defuse

ROWS = [
    {"id": "007", "text": 'Café prices rose, says the "owner"; few agree.', "label": "real"},
    {"id": "008", "text": "NA", "label": "fake"},
    {"id": "009", "text": "One line.\n\nAnother, after a gap.", "label": "real"},
    {"id": "010", "text": "null", "label": "fake"},
]
GRID = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
BY_COLUMN = {name: [row[name] for row in ROWS] for name in ROWS[0]}


def table(grid=GRID, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(grid)
    return text.getvalue()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, grid in sheets.items():
        sheet = book.create_sheet(title)
        for cells in grid:
            sheet.append(cells)
    book.save(path)
    return path


def saved(folder, name, content):
    content = content.encode() if isinstance(content, str) else content
    (folder / name).write_bytes(content)
    return folder / name


def as_rows(items):
    return [{"id": item.id, "text": item.text, "label": item.label} for item in items]


SAME_AS_CLEAN = {
    "plain.csv": table(),
    "tabs.tsv": table(delimiter="\t"),
    "semicolons.csv": table(delimiter=";"),
    "pipes.txt": table(delimiter="|"),
    "bom.CSV": "\ufeff" + table(quoting=csv.QUOTE_ALL),
    "crlf-inside.csv": table(lineterminator="\n").replace("\n", "\r\n"),
    "old-mac.csv": table(lineterminator="\n").replace("\n", "\r"),
    "excel-hint.csv": "sep=;\n" + table(delimiter=";"),
    "titled.csv": table([["News, checked", "", ""], ["Title", "Spring export"], [], *GRID]),
    "gaps.csv": table([[], *GRID[:2], ["", "", ""], [], *GRID[2:], [" "]]),
    "padded.csv": table([[" ID", "Text ", " LABEL "], *([a, b, f" {c.upper()} "] for a, b, c in GRID[1:])]),
    "pandas-index.csv": table([[number or "", *cells] for number, cells in enumerate(GRID)]),
    "joined.csv": table(GRID[:3]) + "\ufeff" + table([GRID[0], *GRID[3:]]),
    "fenced.csv": f"```csv\n{table()}```\n",
    "packed.csv.gz": gzip.compress(table().encode()),
    "lines.jsonl": "\ufeff\n" + LINES.replace("}\n", "}\r\n\r\n"),
    "lines.json": LINES,
    "lines.jsonl.gz": gzip.compress(LINES.encode()),
    "list.json": json.dumps(ROWS),
    "list.jsonl": json.dumps(ROWS, indent=2),
    "indented.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped.json": json.dumps({"title": "Export", "articles": ROWS}),
    "columns.json": json.dumps(BY_COLUMN, indent=1),
    "pandas.json": json.dumps({name: dict(enumerate(cells)) for name, cells in BY_COLUMN.items()}),
    "pandas-split.json": json.dumps({"columns": GRID[0], "data": GRID[1:]}),
    "by-id.json": json.dumps({row["id"]: {"text": row["text"], "label": row["label"]} for row in ROWS}),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, name):
    path = saved(tmp_path, name, SAME_AS_CLEAN[name])
    assert as_rows(read_items(path)) == as_rows(stream_items(path)) == ROWS


REFUSED = {
    "empty.csv": ("", "no items"),
    "header.csv": ("text,label\n", "no items"),
    "windows.csv": (table().encode("cp1252"), "--encoding"),
    "unicode.tsv": (table().encode("utf-16"), "--encoding"),
    "no-bom.csv": ("text,label\na,fake\n".encode("utf-16-le"), "--encoding"),
    "comma.csv": ('text,label\n"a\nb",real\nWell, then,fake\n', "line 4 has 3 cells"),
    "quote.csv": ('text,label\n"Open,fake\nNext,real\n', "line 2 opens a quote"),
    "twice.csv": ("text,label,Label\na,fake,real\n", "more than one column"),
    "cut.jsonl": (LINES[:-9], "line 4 is not valid JSON"),
    "first.jsonl": ('{"text": "a",\n' + LINES, "line 2 is not valid JSON"),
    "cut.json": (json.dumps(ROWS, indent=1)[:-1], "not valid JSON"),
    "two.json": (json.dumps(ROWS) * 2, "more follows"),
    "sides.json": (json.dumps({"train": ROWS, "test": ROWS}), "several lists"),
    "number.jsonl": (LINES + "3\n", "line 5 is not an object"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "cut.jsonl.gz": (gzip.compress(LINES.encode())[:-20], "unpacked"),
    "text.xlsx": (table(), "not a readable workbook"),
    "text.parquet": (table(), "not a readable Parquet"),
    "old.xls": ("", "save it as"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_broken_file_is_refused_in_one_line_that_names_it_and_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}: .*{cause}") as refusal:
        read_items(saved(tmp_path, name, content))
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "gb18030"])
def test_encoding_option(tmp_path, encoding):
    path = saved(tmp_path, "news.csv", table().encode(encoding))
    assert as_rows(read_items(path, ReadOptions(encoding=encoding))) == ROWS
    with pytest.raises(InputError, match="--encoding klingon"):
        read_items(path, ReadOptions(encoding="klingon"))


def test_quotes_in_an_unquoted_tsv_are_text(tmp_path):
    texts = ['"Never closed', "Plain", '"Yes," she said', "Last"]
    path = saved(tmp_path, "news.tsv", "text\tlabel\n" + "".join(f"{text}\tfake\n" for text in texts))
    assert [item.text for item in read_items(path)] == texts


def test_one_column_keeps_its_commas_and_empty_texts(tmp_path):
    path = saved(tmp_path, "news.csv", 'My list\n\ntext\nWell, well, well\n""\nSo, then, what\n')
    assert [item.text for item in stream_items(path)] == ["Well, well, well", "", "So, then, what"]


def test_any_table_is_found_below_its_title(tmp_path):
    path = saved(tmp_path, "scores.csv", "Scores\nMade:;today\n\n Who ;Topic;MARK\nann;news;3\nbo;sport;4\n")
    assert next(read_rows(path)) == {"who": "ann", "topic": "news", "mark": "3"}


def test_values_that_are_usual_column_names_make_no_header(tmp_path):
    path = saved(tmp_path, "news.csv", "text,kind,topic\nThe bridge is open again,claim,news\n")
    assert [item.text for item in stream_items(path)] == ["The bridge is open again"]


def test_an_article_with_a_list_in_it_is_one_row(tmp_path):
    row = {"text": ["First.", "Second."], "label": "real", "comments": [{"text": "No!"}]}
    assert [item.text for item in read_items(saved(tmp_path, "one.jsonl", json.dumps(row)))] == ["First.\nSecond."]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    texts=st.lists(st.text(',;|\t"\n\r []{}\\aé谣', max_size=12), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
)
def test_any_text_survives_csv_and_json(tmp_path_factory, texts, separator):
    folder = tmp_path_factory.getbasetemp()
    grid = [["text", "label"], *([text, "fake"] for text in texts)]
    listing = json.dumps([{"text": text, "label": "fake"} for text in texts], indent=1)
    for path in saved(folder, "any.csv", table(grid, delimiter=separator)), saved(folder, "any.json", listing):
        assert [item.text for item in stream_items(path)] == [
            defuse(clean(text.replace("\r\n", "\n").replace("\r", "\n"))) for text in texts
        ]


def test_workbook_is_read_from_the_sheet_that_holds_the_table(tmp_path):
    grid = [[None, "Checked news"], [], *([None, *cells] for cells in GRID)]
    path = workbook(tmp_path / "news.xlsx", Notes=[["Read me first"]], News=grid)
    assert as_rows(read_items(path)) == ROWS


def test_workbook_numbers_dates_and_line_breaks(tmp_path):
    grid = [["id", "text", "label", "date"], [7.0, "One_x000D_\ntwo", 1, date(2024, 1, 31)]]
    [item] = read_items(workbook(tmp_path / "news.xlsx", News=grid), ReadOptions(fake_label=1))
    assert (item.id, item.text, item.label, item.columns["date"][:10]) == ("7", "One\ntwo", "fake", "2024-01-31")


def test_workbook_with_two_tables_asks_which(tmp_path):
    path = workbook(tmp_path / "news.xlsx", Train=GRID, Test=GRID[:2])
    for options in ReadOptions(), ReadOptions(sheet="Val"):
        with pytest.raises(InputError, match=r"'Train', 'Test'.*--sheet"):
            read_items(path, options)
    assert as_rows(read_items(path, ReadOptions(sheet="test"))) == ROWS[:1]


def test_parquet(tmp_path):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(BY_COLUMN), tmp_path / "news.parquet")
    assert as_rows(read_items(tmp_path / "news.parquet")) == ROWS


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (table(), [row["text"] for row in ROWS]),
        (LINES, [row["text"] for row in ROWS]),
        ("[Video] News, at last, is here\n\nnews\n", ["[Video] News, at last, is here", "news"]),
        ("", []),
    ],
    ids=["csv", "jsonl", "prose", "nothing"],
)
def test_standard_input(monkeypatch, content, texts):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert [item.text for item in stream_items("-")] == texts
    assert not sys.stdin.closed


def test_a_pipe_is_answered_before_it_ends(monkeypatch):
    reading, writing = os.pipe()
    # A read past what was written then looks like the end of input, and fails the test instead of hanging it.
    os.set_blocking(reading, False)
    with os.fdopen(reading) as source, os.fdopen(writing, "w", buffering=1) as sink:
        monkeypatch.setattr(sys, "stdin", source)
        items = stream_items("-")
        for text in "first", "second":
            print(json.dumps({"text": text}), file=sink)
            assert next(items).text == text
        items.close()


@pytest.mark.parametrize("name", ["many.csv", "many.jsonl", "many.json"])
def test_a_stream_holds_a_small_part_of_its_file(tmp_path, name):
    rows = [{"text": f"{number} " + "word " * 400} for number in range(1500)]
    content = {
        "many.csv": "text\n" + "".join(row["text"] + "\n" for row in rows),
        "many.jsonl": "\n".join(map(json.dumps, rows)),
        "many.json": json.dumps(rows, indent=1),
    }[name]
    path = saved(tmp_path, name, content)
    tracemalloc.start()
    count = sum(1 for _ in stream_items(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(rows)
    assert peak < len(content) / 3


def test_a_text_file_is_read_without_heavy_libraries():
    script = "import sys; from salf.data.reading import read_items; read_items('sample'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"datasets", "pandas", "pyarrow", "numpy", "openpyxl", "dspy"} & set(loaded)


@pytest.mark.parametrize("labels", [("fake", "real"), ("pants-fire", "half-true")])
@pytest.mark.parametrize("ids", ["{}", "post-{}"])
def test_two_stray_quotes_swallow_no_rows(tmp_path, labels, ids):
    texts = ["Before", '"Opens', *(f"Between {number}" for number in range(5)), 'Closes"', "After"]
    grid = [GRID[0], *([ids.format(number), text, labels[number % 2]] for number, text in enumerate(texts))]
    tabs, commas = ("\n".join(map(separator.join, grid)) for separator in "\t,")
    assert [item.text for item in read_items(saved(tmp_path, "a.tsv", tabs), labelled=False)] == texts
    with pytest.raises(InputError, match="line 3 opens a quote"):
        read_items(saved(tmp_path, "a.csv", commas), labelled=False)


@pytest.mark.parametrize("separator", ",\t")
def test_quoted_lines_that_only_look_like_rows_stay_one_text(tmp_path, separator):
    text = f"Dear reader\nToday{separator} at noon\nSadly{separator} it rained"
    file = saved(tmp_path, "a.csv", table([["label", "text"], ["fake", text], ["real", "No"]], delimiter=separator))
    assert [item.text for item in read_items(file)] == [text, "No"]
