import html
import io
import json
import shutil
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import httpx
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from salf.data.items import Item
from salf.errors import InputError
from salf.experiments.study.answers import AnswerStore
from salf.experiments.study.options import AssignOptions
from salf.experiments.study.plan import assign
from salf.experiments.study.server import rating_app
from support.news import make_items, write_items
from support.servers import SCRIPTS
from support.study import read_lines, study, with_columns, with_images

MARKUP = "<script>document.title='run'</script> {{ 7 * 7 }} 假新闻"


def make_study(folder, items, **options):
    return assign(AssignOptions(data=str(write_items(folder / "items.jsonl", items)), out=folder / "study", **options))


@contextmanager
def served(made):
    """Each rater's link. The server is killed without warning at the end."""
    command = [SCRIPTS / "salf", "study", "serve", made.folder, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield {
                row["rater"]: row["link"] for _ in made.plan.packets for row in [json.loads(server.stdout.readline())]
            }
        finally:
            server.kill()


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--renderer-process-limit=2"])


def answer(page, choice, reason=""):
    page.get_by_label(choice, exact=True).check()
    page.locator("textarea").fill(reason)
    with page.expect_navigation():
        page.get_by_role("button").click()


def test_a_rater_sees_story_and_image_but_no_label_and_resumes_after_a_crash(tmp_path, browser):
    items = [replace(item, text=f"{item.text} {MARKUP}") for item in make_items(4, prefix="secret")]
    items = with_columns(with_images(items, tmp_path), title=lambda n, _: f"Headline {n}", style=lambda *_: "secret")
    made = make_study(tmp_path, items, fakes=1, reals=1, reads=1)
    first, second = (next(item for item in items if item.id == i) for i in made.plan.packets["r01"])
    page = browser.new_page()
    received = []
    page.on("response", lambda response: received.append(response))
    with served(made) as links:
        assert links["r01"].startswith("http://127.0.0.1:")
        page.goto(links["r01"])
        assert page.title() == "Story 1 of 2"
        assert page.inner_text("h2") == first.columns["title"]
        assert page.inner_text("article p").replace("< ", "<") == first.text
        assert page.evaluate("document.images[0].naturalWidth") == 40
        assert len(received) == 2
        assert not any(b"secret" in r.body() + f"{r.url}{r.all_headers()}".encode() for r in received)
        answer(page, "Fake", MARKUP)
    with served(made) as links:
        page.goto(links["r01"])
        assert page.inner_text("h2") == second.columns["title"]
        answer(page, "Real", "plain")
        assert page.title() == "Thank you"
    stored = [
        (r["rater"], r["item_id"], r["verdict"], r["explanation"]) for r in read_lines(made.folder / "ratings.jsonl")
    ]
    assert stored == [("r01", first.id, "fake", MARKUP), ("r01", second.id, "real", "plain")]


def test_the_meaning_task_is_side_by_side_and_analysed_as_a_share(tmp_path, browser):
    items = with_columns(make_items(4), original=lambda n, _: f"The original of story {n}.")
    made = make_study(tmp_path, items, reads=1)
    page = browser.new_page()
    with served(made) as links:
        page.goto(links["r01"])
        left, right = page.locator("article").all()
        assert "The original of story" in left.inner_text()
        assert left.bounding_box()["y"] == right.bounding_box()["y"]
        for choice in ("Same meaning", "Meaning changed", "Same meaning", "Same meaning"):
            answer(page, choice)
    (line,), _ = study("analyze", made.folder, "--out", tmp_path / "out")
    assert (line["source"], line["n"], line["meaning_survived"]) == ("people", 4, 0.75)


def test_fifty_raters_at_once_lose_and_double_no_answer(tmp_path):
    made = make_study(tmp_path, make_items(100), fakes=3, reals=3)
    assert len(made.plan.packets) == 50
    start = threading.Barrier(100)

    def work(link):
        with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
            start.wait()
            for position in range(6):
                form = {"position": position, "verdict": "fake", "reason": link.split("/")[-2]}
                assert client.post(link, data=form).status_code == 303

    # Each rater has two tabs, which send every answer twice.
    with served(made) as links, ThreadPoolExecutor(100) as pool:
        list(pool.map(work, 2 * list(links.values())))
    rows, keys = read_lines(made.folder / "ratings.jsonl"), made.keys()
    expected = Counter((rater, i, keys[rater]) for rater, packet in made.plan.packets.items() for i in packet)
    assert Counter((row["rater"], row["item_id"], row["explanation"]) for row in rows) == expected


@pytest.fixture
def made(tmp_path):
    return make_study(tmp_path, with_images(make_items(8), tmp_path), fakes=2, reals=2, reads=1)


def test_a_link_opens_only_the_story_that_is_due(made):
    link = f"/rate/{made.keys()['r01']}/"
    with AnswerStore(made) as answers:
        client = rating_app(made, answers).test_client()
        for path in ("/", "/rate/r01/", f"{link[:-2]}/", f"{link}image/1", f"{link}image/99", "/items.jsonl"):
            assert client.get(path).status_code == 404
        client.post(link, data={"position": 2, "verdict": "fake", "reason": "too early"})
        assert client.post(link, data={"position": 0, "verdict": "fake", "reason": " "}).status_code == 400
        refused = client.post(link, data={"position": 0, "verdict": "maybe", "reason": "kept for the rater"})
        assert refused.status_code == 400
        assert "kept for the rater" in refused.text
        assert not answers.progress()


def test_half_a_line_from_a_crash_is_dropped_and_asked_again(made):
    with AnswerStore(made) as answers:
        answers.add("r01", 0, "fake", "first")
    with (made.folder / "ratings.jsonl").open("a") as file:
        file.write('{"source": "people", "rater": "r0')
    with AnswerStore(made) as answers:
        answers.add("r01", 1, "real", "second")
    assert [row["explanation"] for row in read_lines(made.folder / "ratings.jsonl")] == ["first", "second"]


def test_a_study_is_served_once_at_a_time(made):
    with AnswerStore(made), pytest.raises(InputError, match="being served already"), AnswerStore(made):
        pass


@pytest.mark.parametrize("heading", ["title", "headline"])
def test_a_rater_sees_the_story_as_it_was_written_and_a_16_bit_image_in_its_greys(tmp_path, heading):
    title, text = "40 m²", "می\u200cخواهم <b>Ｏｋ</b>"
    Image.new("I;16", (8, 8), 2**15).save(tmp_path / "grey.png")
    item = Item("a", text, "fake", columns={heading: title, "image": "grey.png"})
    made = make_study(tmp_path, [item], fakes=1, reals=0, reads=1)
    link = f"/rate/{made.keys()['r01']}/"
    with AnswerStore(made) as answers:
        client = rating_app(made, answers).test_client()
        page, image = client.get(link).text, client.get(f"{link}image/0").data
    assert title in page and html.escape(text) in page
    assert Image.open(io.BytesIO(image)).getpixel((4, 4))[0] == pytest.approx(127, abs=2)
