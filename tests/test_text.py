import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from salf.text import clean, count_words, defuse, excerpt, spreadsheet_cell

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
MARKERS = ["<<CUSTOM-TYPE-", "</text>", "<label>", "[[ ## ", "<|im_start|>"]
pieces = st.sampled_from([*MARKERS, "<", "[", "\u200b", "＜", " ", "a", "假", ". ", "\n", "\ud800", "о"])
hostile = st.lists(pieces, max_size=12).map("".join)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("mi\u200bra\u00adcle cu\u2060re", "miracle cure"),
        ("mirаclе сurе", "miracle cure"),
        ("ｍｉｒａｃｌｅ 𝐜𝐮𝐫𝐞", "miracle cure"),
        ("cure\x1b[2J\ud800", "cure[2J"),
        ("Гора и море рядом с городом", "Гора и море рядом с городом"),
    ],
)
def test_cleaning_undoes_disguises_and_leaves_other_scripts_alone(written, read):
    assert clean(written) == read


@quick
@given(hostile)
def test_no_marker_survives_and_cleaning_again_brings_none_back(text):
    safe = defuse(clean(text))
    assert not any(marker in clean(safe) for marker in MARKERS)
    assert defuse(safe) == safe


@quick
@given(st.text(alphabet="ab .!假。\n", max_size=120), st.integers(1, 30))
def test_an_excerpt_is_a_bounded_opening(text, most):
    opening = excerpt(text, most)
    assert text.startswith(opening)
    assert count_words(opening) <= most
    assert opening == text or count_words(text) > most
    assert excerpt(opening, most) == opening


def test_an_unbroken_run_cannot_escape_the_bound():
    assert len(excerpt("x" * 100_000, 10)) == 240


@pytest.mark.parametrize("cell", ["=1+1", " +SUM(A1)", "-2", "@x", "\tx"])
def test_formulas_stay_text(cell):
    assert spreadsheet_cell(cell) == f"'{cell}"
