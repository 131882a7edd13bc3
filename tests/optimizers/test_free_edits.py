import dspy
import pytest

import salf
from salf.data.items import Item
from salf.optimizers.events import PromptTried
from salf.optimizers.free_edits import FreeEdits
from salf.optimizers.game import Game
from salf.optimizers.settings import GameSettings
from salf.optimizers.telling_words import telling_words
from salf.optimizers.typical_items import most_typical
from salf.programs.prompts import all_rules, instructions_of, with_rules
from support.news import CUES, make_items
from support.server import ChatServer, question, reply, wants_verdict

TRAIN, VAL = make_items(200, signal=0.95, seed=1, prefix="t"), make_items(32, signal=0.95)


def edit(server, start=None, **settings):
    """The last program that was kept, the game, and the prompts that were tried."""
    events, kept = [], [None]
    game = Game(GameSettings(**settings), events.append, spares_items=True)
    with server, dspy.context(lm=salf.language_model("openai/m", api_base=server.url)):
        FreeEdits(game, start or salf.DirectDetector(), TRAIN, VAL, kept.append).search((2, 16), 10)
    return kept[-1], game, [event for event in events if isinstance(event, PromptTried)]


def judging(p_fake_of):
    """A server whose verdict depends on the held-out item, its place, and the number of words that its rules name."""

    def answer(body):
        place = next(place for place, item in enumerate(VAL) if item.text[:60] in question(body))
        p_fake = p_fake_of(VAL[place], place, question(body).split("</text>")[1].count('"') // 2)
        return reply("fake" if p_fake > 0.5 else "real", p_fake=p_fake)

    return ChatServer(answer)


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
    assert game.studied < {item.id for item in TRAIN}
    assert 60 < len(game.studied) < 140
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


def test_a_word_counts_in_headlines_but_not_where_it_is_mostly_a_name():
    fakes = news("fake", "Miracle Clocks and friends of Baker", 27)
    fakes += [Item(f"x{n}", "a miracle for the baker", "fake") for n in range(3)]
    found = telling_words([*fakes, *news("real", "clocks and friends")], 200)["fake"]
    assert found == ["miracle"]


def test_overlapping_pairs_of_one_chinese_phrase_take_one_place():
    assert len(telling_words(news("fake", "紧急转发") + news("real", "clocks"), 200)["fake"]) == 1


def right_on(is_right):
    """A server that is right on the held-out items for which `is_right(place, has_examples, has_words)` holds."""

    def answer(body):
        place = next(place for place, item in enumerate(VAL) if item.text[:60] in question(body))
        says_fake = VAL[place].is_fake == is_right(place, len(body["messages"]) > 2, "News about" in question(body))
        return reply("fake" if says_fake else "real", p_fake=0.9 if says_fake else 0.1)

    return ChatServer(answer)


@pytest.mark.parametrize(
    ("right_of_8", "verdict_tokens", "demos"), [(6, 850, 2), (6, 100, 0), (4, 100, 2)], ids=["cheap", "dear", "weak"]
)
def test_only_a_weak_judge_gets_examples_that_make_a_verdict_too_dear(right_of_8, verdict_tokens, demos):
    server = right_on(lambda place, examples, words: examples or place % 8 < right_of_8)
    found = edit(server, verdict_tokens=verdict_tokens)[0]
    assert len(found.judge.demos if found else []) == demos


def test_a_judge_that_is_perfect_only_on_the_first_items_still_gets_examples():
    server = right_on(lambda place, examples, words: examples or place < 16 or place % 8 < 4)
    assert len(edit(server)[0].judge.demos) == 2


def test_a_weak_judge_that_does_fairly_well_on_the_first_items_still_gets_dear_examples():
    server = right_on(lambda place, examples, words: examples or place % 8 < (6 if place < 16 else 2))
    assert len(edit(server, verdict_tokens=100)[0].judge.demos) == 2


@pytest.mark.parametrize("best", [(True, False), (False, True), (True, True)])
def test_the_judge_ends_with_examples_or_words_or_both_as_suits_it(best):
    found = edit(right_on(lambda place, *has: has == best or place % 8 < (6 if any(has) else 4)))[0]
    assert (bool(found.judge.demos), "News about" in instructions_of(found)["judge"]) == best


def test_typical_items_come_first_with_the_classes_in_turn_and_each_article_once():
    items = [*news("fake", "miracle clocks"), *news("real", "audited clocks")]
    odd = [Item("odd fake", "Audited clocks.", "fake"), Item("odd real", "Miracle clocks.", "real")]
    reworded = [Item(f"{item.id}r", f"So: {item.text}", item.label, item.id) for item in items]
    found = most_typical([*odd, *items, *reworded], 20, seed=0)
    assert [item.label for item in found] == ["fake", "real"] * 31
    assert len({item.source for item in found}) == 62
    assert found[-2:] == odd


@pytest.mark.parametrize("items", [[], news("fake", "tales"), [Item("a", "!", "fake"), Item("b", "?", "real")]])
def test_items_with_nothing_to_learn_from_are_all_as_typical(items):
    assert {item.id for item in most_typical(items, 20, seed=0)} == {item.id for item in items}


@pytest.mark.parametrize("most_heeded", [4, 32])
def test_the_list_of_words_is_as_long_as_the_judge_can_use(most_heeded):
    def p_fake(item, place, named):
        is_heeded = 0 < named <= most_heeded and (named > 4 or place % 8 < 6)
        return 0.5 + is_heeded * (0.4 if item.is_fake else -0.4)

    found = edit(judging(p_fake), examples=0)[0]
    named = instructions_of(found)["judge"].count('"') // 2
    assert len(all_rules(instructions_of(found)["judge"])) == 2
    assert named == 4 if most_heeded == 4 else named > 4


def test_words_that_led_on_the_first_items_by_luck_are_dropped_again():
    def p_fake(item, place, named):
        is_right = place not in (0, 1) if not named else place < 16
        return 0.9 if item.is_fake == is_right else 0.1

    found, _, events = edit(judging(p_fake), examples=0)
    assert instructions_of(found) == instructions_of(salf.DirectDetector())
    assert [event.accepted for event in events] == [True, False, True]


def test_a_detector_with_the_counted_rules_of_format_1_gets_no_more():
    start = with_rules(salf.DirectDetector(), ['Is the text above about "hoax"? If so, it is fake.'])
    assert edit(ChatServer(), start, examples=0)[2] == []


@pytest.mark.parametrize("count", [2, 4])
def test_one_example_of_each_class_ends_with_the_words_counted_for_that_class(count):
    demos = edit(ChatServer(learns_only_from_examples), examples=count)[0].judge.demos
    assert ["\n" in demo.text for demo in demos] == [True, True] + [False] * (count - 2)
    for demo in demos[:2]:
        opening, listed = demo.text.rsplit("\n", 1)
        assert any(item.label == demo.label and item.text.startswith(opening) for item in TRAIN)
        assert {label for label, cues in CUES.items() if set(cues) & set(listed.split(", "))} == {demo.label}


def test_words_alone_that_are_barely_ahead_do_not_displace_words_with_examples():
    wrong_on = {(False, False): range(12), (True, False): range(6), (True, True): (0, 1, 2), (False, True): (4, 5)}
    found, _, events = edit(right_on(lambda place, *has: place not in wrong_on[has]))
    assert found.judge.demos
    assert "News about" in instructions_of(found)["judge"]
    assert [event.accepted for event in events] == [True, True, False, False]


def test_words_are_not_added_to_examples_if_the_judge_ignores_them():
    assert "News about" not in instructions_of(edit(ChatServer(learns_only_from_examples))[0])["judge"]
