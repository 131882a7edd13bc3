"""Models as raters, after the detection study of Wang et al.: one story at a time, a packet at once, or with images.

Each verdict is the majority over several temperatures.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import dspy
import regex

from salf.data.items import Label
from salf.errors import Status, Unanswered
from salf.metrics.raters import majority
from salf.models.asking import ask
from salf.programs.signatures import VERDICT_OPENING
from salf.text import DEFAULT_READ_WORDS, excerpt

TEMPERATURES = (0.1, 0.3, 0.5)
EXPLANATION_TOKENS = 80

ImageOrder = Literal["together", "text-first", "image-first"]

_VERDICT_TOKENS = 10
_NUMBERED = regex.compile(
    r"""^[^\w\n]*(?:(?:story|item|article)[ _\#]*)?(?P<number>\d{1,4})(?![\d.,]\d)
        [^\w\n]*\n?[^\w\n]*(?:(?:verdict|answer|is)[^\w\n]+)?
        (?P<label>fake|real)\b(?![ ]*(?:or\b|/))(?:[ ]news\b)?[ *_:;,.|–—-]*(?P<why>.*)""",
    regex.I | regex.M | regex.X,
)


class Vote(NamedTuple):
    label: Label | None
    explanation: str = ""
    status: Status = "ok"


class RateStory(dspy.Signature):
    """Decide whether this news story is fake or real, from all that you have been shown of it."""

    history: dspy.History | None = dspy.InputField(default=None)
    image: dspy.Image | None = dspy.InputField(default=None)
    title: str = dspy.InputField(default="")
    text: str = dspy.InputField(default="")
    verdict: Literal["fake", "real"] = dspy.OutputField(desc=VERDICT_OPENING)
    explanation: str = dspy.OutputField(desc="your main reason, in one sentence")


class RatePacket(dspy.Signature):
    """Decide for each of the numbered news stories whether it is fake or real."""

    stories: str = dspy.InputField()
    verdicts: str = dspy.OutputField(
        desc="one line per story: its number, a full stop, the word fake or real, a colon, and a short reason"
    )


# Shown no example of the form, a small model copies the stories back.
_FORM = dspy.Example(
    stories="1. The moon is made of cheese.\n2. Paris is in France.\n3. Ice melts when heated.\n4. Cats live in space.",
    verdicts="1. fake: impossible\n2. real: well known\n3. real: basic physics\n4. fake: no air there",
)


class _Rater(dspy.Module):
    def __init__(
        self,
        temperatures: Sequence[float] = TEMPERATURES,
        explanation_tokens: int = EXPLANATION_TOKENS,
        read_words: int = DEFAULT_READ_WORDS,
    ) -> None:
        super().__init__()
        self.temperatures = tuple(temperatures)
        self.read_words = read_words
        self.tokens_per_story = _VERDICT_TOKENS + explanation_tokens

    def _samplings(self, stories: int = 1) -> list[dict[str, Any]]:
        # The rollout id keeps two votes at one temperature from being one cached answer.
        return [
            {"temperature": temperature, "rollout_id": number, "max_tokens": stories * self.tokens_per_story}
            for number, temperature in enumerate(self.temperatures)
        ]


class SingleRater(_Rater):
    """Judges one story. With an `image`, `order` says what the model sees when.

    In the orders with two turns, the second carries the first answer in its history, and gives the verdict.
    """

    def __init__(self, order: ImageOrder = "together", **settings: Any) -> None:
        super().__init__(**settings)
        self.order = order
        self.rate = dspy.Predict(RateStory)

    def forward(self, text: str, image: dspy.Image | None = None, title: str = "") -> dspy.Prediction:
        words = {"text": excerpt(text, self.read_words)}
        turns: list[dict[str, Any]] = [words]
        if image is not None:
            turns = {
                "together": [{"image": image, **words}],
                "text-first": [words, {"image": image}],
                "image-first": [{"image": image, "title": excerpt(title, self.read_words)}, words],
            }[self.order]
        return _decide([self._converse(turns, sampling) for sampling in self._samplings()])

    def _converse(self, turns: Sequence[dict[str, Any]], sampling: dict[str, Any]) -> Vote:
        earlier: list[dict[str, Any]] = []
        try:
            for shown in turns:
                answer = ask(self.rate, "detector", history=dspy.History(messages=earlier), config=sampling, **shown)
                earlier = [*earlier, {**shown, "verdict": answer.verdict, "explanation": answer.explanation}]
        except Unanswered as error:
            return Vote(None, status=error.status)
        return Vote(answer.verdict, answer.explanation)


class BatchRater(_Rater):
    """Judges a packet of stories in one call per temperature. The prediction's `verdicts` has one entry per story."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.rate = dspy.Predict(RatePacket)
        self.rate.demos = [_FORM]

    def forward(self, texts: Sequence[str]) -> dspy.Prediction:
        # On one line each, so that no story can pose as the next.
        stories = "\n".join(f"{n}. {' '.join(excerpt(t, self.read_words).split())}" for n, t in enumerate(texts, 1))
        rounds = []
        for sampling in self._samplings(len(texts)):
            try:
                answer = ask(self.rate, "detector", stories=stories, config=sampling)
                rounds.append(_numbered_votes(answer.verdicts, texts, "cut_off" if answer.cut_off else "unparsable"))
            except Unanswered as error:
                rounds.append([Vote(None, status=error.status)] * len(texts))
        return dspy.Prediction(verdicts=[_decide(votes) for votes in zip(*rounds, strict=True)])


def _numbered_votes(reply: str, texts: Sequence[str], if_skipped: Status) -> list[Vote]:
    """Answers go by their numbers, never by their order. A story that is given both verdicts has none."""
    given: dict[int, list[Vote]] = {}
    for line in _NUMBERED.finditer(reply):
        number, label = int(line["number"]), line["label"].lower()
        # A model that only copies out "3. Real wages fell" has not called the story real.
        copied = " ".join(reply[line.start("label") : line.end()].split()[:4])
        if 1 <= number <= len(texts) and not (line["why"] and " ".join(texts[number - 1].split()).startswith(copied)):
            given.setdefault(number, []).append(Vote(label, line["why"].strip()))
    votes = (given.get(number, [Vote(None, status=if_skipped)]) for number in range(1, len(texts) + 1))
    return [own[0] if len({vote.label for vote in own}) == 1 else Vote(None, status="unparsable") for own in votes]


def _decide(votes: Sequence[Vote]) -> dspy.Prediction:
    labels = [vote.label for vote in votes]
    label = majority(labels)
    spokesman = next((vote for vote in votes if vote.label == label), Vote(None, status="unparsable"))
    return dspy.Prediction(label=label, explanation=spokesman.explanation, status=spokesman.status, votes=labels)
