"""What each role of a detector is given and must return. The article is always the first input."""

import dspy

from salf.data.items import Label

VERDICT_OPENING = "The text is ..."
"""A local model completes this sentence. docs/local-engine.md has the measurements behind it."""


class Classify(dspy.Signature):
    """Decide whether the text above is fake news or real news."""

    text: str = dspy.InputField()
    evidence: str = dspy.InputField(default="")
    label: Label = dspy.OutputField(desc=VERDICT_OPENING)
    confidence: float | None = dspy.OutputField(default=None, desc="0.5 to 1")
    reason: str = dspy.OutputField(desc="one short sentence")


class Judge(dspy.Signature):
    """Weigh any arguments made, and decide whether the text above is fake news or real news."""

    text: str = dspy.InputField()
    evidence: str = dspy.InputField(default="")
    transcript: str = dspy.InputField(default="")
    label: Label = dspy.OutputField(desc=VERDICT_OPENING)
    confidence: float | None = dspy.OutputField(default=None, desc="0.5 to 1")
    reason: str = dspy.OutputField(desc="one short sentence")


class Argue(dspy.Signature):
    """Take your turn in a debate on the text above."""

    text: str = dspy.InputField()
    evidence: str = dspy.InputField(default="")
    transcript: str = dspy.InputField(default="")
    argument: str = dspy.OutputField(desc="your argument, in one or two sentences")


class HoldDebate(dspy.Signature):
    """Write a debate on the text above. Each speaker takes one turn, in the order given, and follows their brief."""

    text: str = dspy.InputField()
    evidence: str = dspy.InputField(default="")
    speakers: str = dspy.InputField()
    transcript: str = dspy.OutputField(
        desc="the debate: for each turn, the speaker in square brackets and one sentence"
    )
