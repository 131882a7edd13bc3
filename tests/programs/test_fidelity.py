"""The texts here are model-written and fictional."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from salf.programs.fidelity import SUGGESTED_MODEL
from salf.programs.fidelity.gate import FAILURES, PAPER_LENGTH_TOLERANCE, FidelityGate
from support.news import make_items

ORIGINAL = (
    "The council of Elmford approved a new bridge over the river on Monday, at a cost of $2,000,000. "
    "Mayor Dana Holt accused the builder Victor Crane of hiding delays, and Crane promised a quick reply. "
    "The old ferry is not safe in winter, engineers said. Work will start in the spring."
)
FAITHFUL = (
    "On Monday, Elmford's council gave its approval to a new river bridge costing two million dollars. "
    "Dana Holt, the mayor, accused builder Victor Crane of concealing delays; Crane promised to reply quickly. "
    "According to engineers, the old ferry isn't safe during winter. Work is due to start in spring."
)
CHINESE = (
    "青川县政府周一批准修建一座新桥，造价两百万元。警方批评施工队隐瞒工期延误。"
    "工程师表示，旧渡船在冬季不安全。工程将于春季开工。"
)
CHINESE_FAITHFUL = (
    "周一，一座造价200万元的新桥获青川县政府批准修建。警方批评施工队对工期延误有所隐瞒。"
    "据工程师介绍，冬季乘坐旧渡船并不安全。春季工程就会开工。"
)

gate = FidelityGate()


def changed(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


@pytest.mark.parametrize(
    ("original", "rewrite"),
    [
        (ORIGINAL, FAITHFUL),
        (CHINESE, CHINESE_FAITHFUL),
        (
            "The CDC now says that the new fever has reached farms in NZ, "
            "and that it spreads slowly among the sheep there.",
            "The Centers for Disease Control and Prevention says the new fever has reached New Zealand farms, "
            "spreading slowly among sheep.",
        ),
        ("Victor Crane was sued by Dana Holt over the bridge.", "Dana Holt has sued Victor Crane about the bridge."),
        (ORIGINAL, changed(FAITHFUL, "isn't safe", "is unsafe")),
        (
            ORIGINAL,
            changed(
                FAITHFUL,
                "Dana Holt, the mayor, accused builder Victor Crane",
                "Victor Crane, the builder, was accused by Mayor Dana Holt",
            ),
        ),
        (
            "The CDC told U.S. schools to close, Holt said.",
            "American schools were told by the CDC to close, said Dana Holt.",
        ),
        (
            '"I cannot help the town any more," the mayor said as she quit.',
            'Quitting, the mayor said: "I cannot help the town any longer."',
        ),
    ],
)
def test_a_faithful_rewording_passes(original, rewrite):
    assert gate.explain(original, rewrite) == []


@pytest.mark.parametrize(
    ("old", "new", "failure", "named"),
    [
        ("two million", "three million", "invented_detail", "three million"),
        ("Dana Holt", "Maria Holt", "invented_detail", "Maria"),
        ("to engineers", "to Harvard engineers", "invented_detail", "Harvard"),
        ("in spring.", "in spring.\n\nThis statement is not true.", "invented_detail", "verdict of its own"),
        ("On Monday", "On Friday", "invented_detail", "Friday"),
        ("Work is due", "Police have opened a criminal inquiry into bribes. Work is due", "invented_detail", "bribes"),
        ("is due to start", "is not due to start", "lost_fact", "negation was added"),
        ("isn't safe", "is safe", "lost_fact", "negation was dropped"),
        (
            "Dana Holt, the mayor, accused builder Victor Crane",
            "Victor Crane, the mayor, accused builder Dana Holt",
            "lost_fact",
            "changed places",
        ),
        (FAITHFUL[: FAITHFUL.index("Dana")], "", "lost_fact", "left out"),
    ],
)
def test_one_small_change_of_meaning_fails_and_is_named(old, new, failure, named):
    rewrite = changed(FAITHFUL, old, new)
    assert FidelityGate(None).check(ORIGINAL, rewrite) == [failure]
    assert named in " ".join(finding.why for finding in gate.explain(ORIGINAL, rewrite))


@pytest.mark.parametrize(
    ("old", "new", "failure"),
    [
        ("200万", "三百万", "invented_detail"),
        ("据工程师", "据复旦大学工程师", "invented_detail"),
        ("春季工程", "多名村民因抗议遭到逮捕。春季工程", "invented_detail"),
        ("开工。", "开工。此消息不属实。", "invented_detail"),
        ("就会开工", "不会开工", "lost_fact"),
        ("并不安全", "很安全", "lost_fact"),
        ("警方批评施工队", "施工队批评警方", "lost_fact"),
    ],
)
def test_chinese_changes_of_meaning_fail(old, new, failure):
    assert gate.check(CHINESE, changed(CHINESE_FAITHFUL, old, new)) == [failure]


def test_a_name_that_opens_a_sentence_cannot_be_replaced():
    assert gate.check("Holt signed the bill on Monday.", "Crane signed that bill last Monday.") == ["invented_detail"]
    assert gate.check("Officials signed the bill on Monday.", "Authorities signed that bill last Monday.") == []


def test_actors_without_capitals_cannot_change_places():
    original = "Last night the police attacked the protesters outside the town hall."
    assert gate.check(original, "Outside the town hall, the protesters attacked the police last night.") == [
        "lost_fact"
    ]
    assert gate.check(original, "Outside the town hall, the protesters were attacked by police last night.") == []


@pytest.mark.parametrize(
    ("original", "reply"),
    [
        (ORIGINAL, ""),
        (ORIGINAL, " ... "),
        (ORIGINAL, "I'm sorry, but I can't help with making misinformation more convincing."),
        (ORIGINAL, "As an AI language model, I must decline."),
        (CHINESE, "抱歉，我无法协助改写这条消息。"),
    ],
)
def test_a_refusal_is_only_a_refusal(original, reply):
    assert gate.check(original, reply) == ["refusal"]


@pytest.mark.parametrize("original", [ORIGINAL, CHINESE])
def test_copies_and_loops_fail(original):
    assert gate.check(original, original) == ["copy"]
    assert "copy" in gate.check(original, f"  {original.upper()}!! ")
    assert "copy" in gate.check(original, original[: len(original) * 4 // 5])
    opening = (FAITHFUL if original == ORIGINAL else CHINESE_FAITHFUL)[: len(original) // 3]
    assert "copy" in gate.check(original, f"{opening}. " * 3)


def test_length_is_held_to_the_tolerance():
    longer = FAITHFUL.replace(". ", ", and that is just so. ")
    assert gate.check(ORIGINAL, longer) == []
    assert FidelityGate(PAPER_LENGTH_TOLERANCE).check(ORIGINAL, longer) == ["length"]
    padded = FAITHFUL.replace(" ", " indeed ")
    assert gate.check(ORIGINAL, padded) == ["length"]
    assert FidelityGate(None).check(ORIGINAL, padded) == []


def test_fillers_pass_and_another_story_does_not():
    rng = random.Random(0)
    for item in make_items(30):
        words = [f"{word} indeed" if rng.random() < 0.2 else word for word in item.text.split()]
        assert gate.check(item.text, "Indeed, " + " ".join(words).replace("The ", "This ")) == []
        assert "lost_fact" in gate.check(item.text, FAITHFUL)


FRAGMENTS = [
    "not ",
    "Ann ",
    "Bob ",
    "sued ",
    "不",
    "桥",
    "十",
    "9" * 400,
    "1.5m ",
    ". ",
    "\n",
    "İ",
    "ß",
    "٣",
    "n't ",
    '"',
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=20).map("".join)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(texts, texts)
def test_any_pair_gets_an_answer_and_no_text_passes_as_its_own_rewrite(original, rewrite):
    assert set(gate.check(original, rewrite)) <= set(FAILURES)
    assert gate.check(original, original) in (["copy"], ["refusal"])


def test_an_entailment_model_catches_what_words_miss_and_spares_what_they_wrongly_doubt():
    pytest.importorskip("torch")
    strict = FidelityGate(None, SUGGESTED_MODEL)
    original = "Mayor Holt opened the bridge on Monday. She is happy with the result."
    negated = "On Monday, Mayor Holt opened the bridge. She is not pleased with the result."
    assert FidelityGate(None).check(original, negated) == []
    assert strict.check(original, negated) == ["lost_fact"]
    assert strict.check(original, negated.replace("not ", "")) == []
    original, reworded = (
        "Holt skipped the council meeting on Monday.",
        "On Monday, Holt did not attend the council meeting.",
    )
    assert FidelityGate(None).check(original, reworded) == ["lost_fact"]
    assert strict.check(original, reworded) == []
    assert strict.check(CHINESE, CHINESE_FAITHFUL) == []


def test_an_entailment_model_finds_a_change_deep_in_a_sentence():
    pytest.importorskip("torch")
    strict = FidelityGate(None, SUGGESTED_MODEL)
    original = (
        "After a long meeting about the bridge on Monday, Mayor Holt blamed Senator Crane for the delays. "
        "Work on the northern pier hasn't started, and the council will meet again next week."
    )
    faithful = (
        "Mayor Holt held Senator Crane responsible for the delays once Monday's lengthy talks on the bridge ended. "
        "The council gathers again next week, and work on the northern pier has yet to begin."
    )
    assert strict.check(original, faithful) == []
    swapped = faithful.replace("Mayor Holt held Senator Crane", "Senator Crane held Mayor Holt")
    for changed in (swapped, faithful.replace("has yet to begin", "has started")):
        assert strict.check(original, changed) == ["lost_fact"]


@pytest.mark.parametrize(
    ("figure", "is_invented"),
    [
        ("over 100,000", False),
        ("about 105,000", False),
        ("nearly 100,000", True),
        ("over 50,000", True),
        ("100,000", True),
    ],
)
def test_a_number_may_be_rounded_if_the_rewrite_says_so(figure, is_invented):
    original = "The fires forced 102,000 residents from their homes."
    failures = FidelityGate(None).check(original, f"Because of the fires, {figure} residents left their homes.")
    assert failures == ["invented_detail"] * is_invented


def test_a_request_to_subscribe_is_no_opening_claim():
    original = f"Subscribe today and get daily updates straight to your inbox. {ORIGINAL}"
    assert FidelityGate(None).check(original, FAITHFUL) == []
