import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from salf.errors import InputError
from salf.experiments.compiling.findings import answer, cautions, comparison
from salf.experiments.compiling.record import CompileRecord
from salf.experiments.reports.charts import Series, ranking_chart, xy_chart
from salf.experiments.reports.diffs import changes
from salf.experiments.reports.page import Command, Table, write_page
from salf.experiments.reports.rebuilding import rebuild_report
from support.records import BETTER, REJECTED, interval, make_record, make_score, store

HOSTILE = '</svg></style>"><script>window.ran=1</script><img src=x onerror="window.ran=1"> {{7*7}} $x^$ 市议会周一开会'


@pytest.fixture(scope="module")
def phone():
    with sync_playwright() as playwright:
        no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[no_lookups])
        # Escaping must hold by itself, so the page's content security policy is off.
        yield browser.new_page(viewport={"width": 360, "height": 700}, bypass_csp=True)


def open_inert(page, path):
    """The page's text with everything unfolded, having checked that it runs nothing, loads nothing and fits."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert requests == [path.as_uri()]
    assert page.evaluate("window.ran") is None
    assert page.locator("script, img, [src], [onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    return page.inner_text("main")


def test_a_compile_report_opens_with_the_answer_and_shows_hostile_text_as_text(phone, tmp_path):
    text = HOSTILE + "w" * 300
    kind, path = rebuild_report(store(tmp_path, make_record(text)))
    shown = open_inert(phone, path)
    assert kind == "compile"
    opening = phone.inner_text(".headline")
    assert all(part in opening for part in ["improved", "+0.150 to +0.250", "40,000 tokens, $0.25"])
    for lead in ["notice", "why", "loss", "gradient", "Opening", "Restyled"]:
        assert f"{lead}: {text}" in shown
    added = "".join(phone.locator("ins").all_inner_texts())
    assert BETTER[17:-1] in added and REJECTED[:-1] in added
    assert phone.locator("svg").count() == 3
    assert "hunter2" not in path.read_text(encoding="utf-8")


@pytest.mark.filterwarnings("error")
def test_chart_labels_and_cells_stay_text(phone, tmp_path):
    blocks = [
        xy_chart([Series(HOSTILE, [(0, 0.5), (1, interval(0.6))])], x_label="<script>$x^$ 轮次", y_label="$5 or $6"),
        ranking_chart({"<img src=x> 模型": interval(0.5), HOSTILE: 0.4}, x_label="F1"),
        Table([HOSTILE, "n"], [[HOSTILE, 12345], [None, interval(0.5)]]),
        Command(HOSTILE),
    ]
    shown = open_inert(phone, write_page(tmp_path, HOSTILE, blocks))
    assert shown.count(HOSTILE) == 5
    assert "12,345" in shown and "0.500 (0.450 to 0.550)" in shown
    assert {"<script>$x^$ 轮次", "$5 or $6", "<img src=x> 模型"} <= set(phone.locator("svg text").all_text_contents())


def test_a_run_that_got_nowhere_still_has_a_page(tmp_path):
    record = CompileRecord(run_id="a", config={}, simulated=True, stopped="budget")
    page = rebuild_report(store(tmp_path, record))[1].read_text(encoding="utf-8")
    assert "Not known whether the detector improved: the budget ran out" in page
    assert "Simulated" in page


@pytest.mark.parametrize(
    ("clean", "rewritten", "opening"),
    [
        (0.02, 0.2, "The detector improved"),
        (0.04, 0.04, "No clear change"),
        (-0.2, 0.04, "The detector got worse"),
        (-0.2, 0.2, "A mixed result"),
    ],
)
def test_only_a_gain_beyond_noise_is_called_one(clean, rewritten, opening):
    test = [make_score("result", "clean", 0.7, clean), make_score("result", "rewritten", 0.7, rewritten)]
    assert answer(make_record(test=test)).startswith(opening)


def test_cautions_name_one_label_detectors_unanswered_items_and_telling_length():
    def about(**changes):
        return " ".join(cautions(make_record(test=[make_score("result", "clean", 0.3, **changes)])))

    assert cautions(make_record(length_auc=0.55)) == []
    assert "Length alone" in cautions(make_record(length_auc=0.85))[0]
    assert 'calls 100 of 100 clean test items "fake"' in about(called_fake=1.0)
    assert 'calls 100 of 100 clean test items "real"' in about(called_fake=0.0)
    refused = about(called_fake=0.0, statuses={"refused": 100})
    assert "100 refused" in refused and '"real"' not in refused


def test_a_cascades_gain_is_traced_to_its_parts_and_its_screen_covers_for_the_model():
    result = make_score("result", "clean", 0.9, 0.4, statuses={"ok": 50, "refused": 50})
    parts = [make_score(name, "clean", value) for name, value in [("start", 0.5), ("screen", 0.88), ("debate", 0.6)]]
    record = make_record(config={"detector": "cascade"}, test=[result, *parts])
    assert "screen alone scores 0.880" in comparison(record) and "from 0.500 to 0.600" in comparison(record)
    (caution,) = cautions(record)
    assert "50 refused" in caution and "screen's verdict stood" in caution


@pytest.mark.parametrize("result", [None, "{", '{"format": 2, "kind": "compile"}', '{"format": 1, "kind": "compile"}'])
def test_a_folder_without_a_readable_result_is_bad_input(tmp_path, result):
    if result:
        (tmp_path / "result.json").write_text(result)
    with pytest.raises(InputError, match=r"no finished run|damaged"):
        rebuild_report(tmp_path)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab 假新.\n"), st.text("ab 假新.\n"))
def test_a_diff_spells_both_texts(before, after):
    runs = changes(before, after)
    assert "".join(text for change, text in runs if change != "added") == before
    assert "".join(text for change, text in runs if change != "removed") == after


def test_a_diff_marks_words_and_chinese_characters():
    assert changes("Read it.", "Read it twice.") == [("kept", "Read it"), ("added", " twice"), ("kept", ".")]
    assert changes("真新闻", "假新闻") == [("removed", "真"), ("added", "假"), ("kept", "新闻")]
