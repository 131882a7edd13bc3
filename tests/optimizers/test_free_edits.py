import dspy
import pytest

import salf
from salf.data.items import Item
from salf.optimizers.events import PromptTried
from salf.optimizers.free_edits import try_free_edits
from salf.optimizers.game import Game
from salf.optimizers.settings import GameSettings
from salf.optimizers.telling_words import telling_words
from salf.programs.prompts import instructions_of, with_rules
from support.news import CUES, make_items
from support.server import ChatServer, question, reply, wants_verdict

TRAIN, VAL = make_items(200, signal=0.95, seed=1, prefix="t"), make_items(32, signal=0.95)


def edit(server, start=None, **settings):
    events = []
    game = Game(GameSettings(**settings), events.append, spares_items=True)
    with server, dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
        found = try_free_edits(game, start or salf.DirectDetector(), TRAIN, VAL, most_rules=10, clear_lead=1.5)
    return found, game, [event for event in events if isinstance(event, PromptTried)]


def learns_only_from_examples(body):
    is_fake = any(cue in question(body).split("</text>")[0].lower() for cue in CUES["fake"])
    p_fake = 0.5 if len(body["messages"]) == 2 else 0.9 if is_fake else 0.1
    return reply("fake" if p_fake > 0.5 else "real", p_fake=p_fake)


def test_counted_words_win_without_a_teacher_and_leave_items_unstudied():
    server = ChatServer()
    found, game, _ = edit(server, examples=0)
    assert all(map(wants_verdict, server.requests))
    assert any(f'"{cue}"' in instructions_of(found)["judge"] for cue in CUES["fake"])
    assert game.studied < {item.id for item in TRAIN}
    assert 60 < len(game.studied) < 140
    assert edit(ChatServer(), found, examples=0)[2] == []


def test_a_judge_that_heeds_no_rule_gets_examples_which_are_announced_and_saved(tmp_path):
    found, game, events = edit(ChatServer(learns_only_from_examples))
    assert sorted(demo.label for demo in found.judge.demos) == ["fake", "real"]
    assert len(game.studied) == 2
    (accepted,) = [event for event in events if event.accepted]
    assert all(demo.text in accepted.text for demo in found.judge.demos)
    salf.save(found, tmp_path, "sim")
    assert salf.load(tmp_path).judge.demos == found.judge.demos


def test_examples_can_be_forbidden():
    assert edit(ChatServer(learns_only_from_examples), examples=0)[0] is None


def test_a_good_judge_is_offered_no_examples():
    rules = [f'"{cue}" points to {label} news.' for label, cues in CUES.items() for cue in cues]
    server = ChatServer()
    edit(server, with_rules(salf.DirectDetector(), rules))
    assert {len(body["messages"]) for body in server.requests} == {2}


def news(label, words, count=30):
    return [Item(f"{label}{n}", f"On day {n}, {words} were seen.", label) for n in range(count)]


def test_names_links_and_words_of_both_classes_are_not_telling():
    items = news("fake", "Marlow and miracle clocks at https://hoax.example") + news("real", "audited clocks")
    assert {word for words in telling_words(items, 200).values() for word in words} <= {"miracle", "audited"}
    assert any(telling_words(items, 200).values())


def test_a_word_that_rewording_removes_gives_way_to_one_that_lasts():
    fakes = news("fake", "shocking and unsourced tales")
    reworded = [Item(f"{item.id}r", item.text.replace("shocking", "some"), "fake", item.id) for item in fakes]
    assert telling_words([*fakes, *reworded, *news("real", "tales")], 200)["fake"] == ["unsourced"]


@pytest.mark.parametrize("items", [[], news("fake", "tales"), make_items(4), news("fake", "x") + news("real", "x")])
def test_too_little_to_count_gives_no_words(items):
    assert telling_words(items, 200) == {"fake": [], "real": []}


def test_many_items_whose_classes_take_turns_are_sampled_from_both():
    pairs = zip(news("fake", "miracle clocks", 2100), news("real", "clocks", 2100), strict=True)
    assert telling_words([item for pair in pairs for item in pair], 200)["fake"] == ["miracle"]
