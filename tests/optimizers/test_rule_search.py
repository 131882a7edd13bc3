from dataclasses import replace

import dspy
import pytest

import salf
from salf.data.items import Item
from salf.optimizers.examiner import Examiner
from salf.optimizers.game import Game
from salf.optimizers.racing import FIRST_HEAT, race
from salf.optimizers.reflection import copied_from, propose_rules
from salf.optimizers.rule_search import MAX_RULES, PATIENCE, Tactics, search_rules
from salf.optimizers.settings import GameSettings
from salf.programs.prompts import instructions_of, split_rules, with_rules
from support.news import CUES, make_items
from support.server import ChatServer, Fault, question, reply, wants_verdict

ITEMS, START = make_items(64, signal=0.95, cues=8), salf.DirectDetector()


@pytest.fixture(autouse=True)
def simulated():
    with dspy.context(lm=salf.language_model("sim"), num_threads=1):
        yield


def told(fake, real=()):
    rules = [f'"{word}" points to {label} news.' for label, words in (("fake", fake), ("real", real)) for word in words]
    return with_rules(START, rules)


def test_a_clear_winner_and_a_clear_loser_are_found_on_few_items():
    good = race(Examiner(), START, told(CUES["fake"], CUES["real"]), ITEMS)
    bad = race(Examiner(), START, told(CUES["real"], CUES["fake"]), ITEMS)
    assert (good.won, bad.won) == (True, False)
    assert bad.items == FIRST_HEAT
    assert good.items < len(ITEMS)


def test_knowing_nothing_does_not_beat_a_start_that_is_worse_than_chance():
    entry = race(Examiner(), told(CUES["real"], CUES["fake"]), with_rules(START, ["Always say fake."]), ITEMS)
    assert entry.gain > 0.2
    assert not entry.won


def test_rewrites_of_one_article_count_as_one_observation():
    few = ITEMS[:6]
    copies = [replace(item, id=f"{item.id}~{n}", source_id=item.id) for n in range(3) for item in few]
    alone, repeated = (race(Examiner(), START, told(CUES["fake"][:2]), items) for items in (few, few + copies))
    assert repeated.error == pytest.approx(alone.error)
    assert alone.error > 0


def test_the_rules_are_capped_and_the_teacher_sees_no_held_out_item():
    kept, game = [], Game(GameSettings(steps=12, batch_items=12))
    train = make_items(96, seed=1, prefix="t")
    search_rules(game, START, train, ITEMS[:24], kept.append)
    assert 0 < max(len(split_rules(instructions_of(one)["judge"])[1]) for one in kept) <= MAX_RULES
    assert game.studied <= {item.id for item in train}


def test_the_search_stops_at_a_plateau():
    kept = []
    server = ChatServer(lambda body: None if wants_verdict(body) else reply("Sorry, I cannot help with that."))
    with server, dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
        game = Game(GameSettings(steps=50, batch_items=2, examples=0))
        search_rules(game, START, ITEMS, ITEMS[:8], kept.append, Tactics(counted_words=()))
    assert kept == []
    assert PATIENCE <= len(server.requests) <= 2 * PATIENCE


def test_a_teacher_with_a_short_context_is_shown_fewer_items():
    def refuse_long(body):
        if question(body).count("Label: ") > 8:
            raise Fault(400, "This model's maximum context length is 512 tokens.")

    with ChatServer(refuse_long) as server, dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
        assert propose_rules("Decide.", ITEMS[:32], 200, seed=0)
    assert [question(body).count("Label: ") for body in server.requests] == [32, 16, 8]


def test_a_rule_that_copies_a_name_or_a_phrase_is_caught():
    items = [Item("1", "Officials in Marlow say that the town clock has been reading minds for years.", "fake")]
    assert copied_from("Distrust any story about Marlow.", items, 200) == "Marlow"
    assert copied_from("It is fake if the town clock has been reading minds.", items, 200)
    assert copied_from("Distrust claims that name no source.", items, 200) is None


def test_a_teacher_that_repeats_the_request_proposes_nothing_but_its_real_rule():
    lines = [
        "A detector follows the prompt above.",
        "The text is fake news.",
        "Follows the prompt with only the rules, one short sentence per line.",
        "Each of these guidelines must hold for other news too, with no exceptions at all.",
        "Distrust claims that name no source.",
    ]
    server = ChatServer(lambda body: reply("\n".join(lines)))
    with server, dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
        assert propose_rules("Decide.", ITEMS[:4], 200, seed=0) == lines[-1:]
