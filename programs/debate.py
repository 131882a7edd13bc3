"""The debate detector of SALF (Tian, Ho and Chen): three debaters a side, three stages, then a judge."""

from functools import partial
from typing import Any, Literal

import dspy

from salf.data.items import Label
from salf.models.asking import ask
from salf.models.parallel import parallel_map
from salf.programs.detector import PromptedDetector, steady
from salf.programs.evidence import Evidence, Passages
from salf.programs.signatures import Argue, HoldDebate, Judge
from salf.text import DEFAULT_READ_WORDS

DebateMode = Literal["one-call", "turns"]
DEFAULT_TURN_TOKENS = 48
SIDES: tuple[Label, Label] = ("real", "fake")
BRIEFS = {
    "opening": "Argue that the text is {side} news, from its sources, details and tone.",
    "rebuttal": "Hold that it is {side} news: question the other side's weakest point and rebut it.",
    "closing": "Close with the best remaining reason that it is {side} news.",
}
RECORD_ONLY_JUDGE = "Read the debate above, and decide whether the article it discusses is fake news or real news."

# Not an attribute of the module: it only stages the roles' instructions, so there is nothing in it to optimize.
_hold_debate = dspy.Predict(HoldDebate)


class DebateDetector(PromptedDetector):
    """Each debater (`real_opening` ... `fake_closing`) and the `judge` is a predictor with its own instructions.

    `mode` is one call for the whole debate, as in the paper, or one call per turn. The paper's judge reads only the
    record; ours reads the article too unless `judge_reads_article` is off.

    A call with `transcript=` skips the debate and judges that record instead; an empty one asks the judge alone.
    """

    def __init__(
        self,
        mode: DebateMode = "one-call",
        judge_reads_article: bool = True,
        read_words: int = DEFAULT_READ_WORDS,
        turn_tokens: int = DEFAULT_TURN_TOKENS,
        evidence: Evidence | None = None,
    ) -> None:
        super().__init__(read_words, evidence)
        self.mode, self.judge_reads_article, self.turn_tokens = mode, judge_reads_article, turn_tokens
        for stage, brief in BRIEFS.items():
            for side in SIDES:
                setattr(self, f"{side}_{stage}", dspy.Predict(Argue.with_instructions(brief.format(side=side))))
        self.judge = dspy.Predict(Judge if judge_reads_article else Judge.with_instructions(RECORD_ONLY_JUDGE))

    @staticmethod
    def debaters(side: Label | None = None) -> list[str]:
        """The debaters' roles, in speaking order."""
        return [f"{one}_{stage}" for stage in BRIEFS for one in SIDES if side in (None, one)]

    def _examine(self, text: str, passages: Passages, **given: Any) -> dict[str, Any]:
        transcript = given.get("transcript")
        if transcript is None:
            transcript = self._in_turns(text, passages) if self.mode == "turns" else self._in_one_call(text, passages)
        shown = text if self.judge_reads_article or not transcript else ""
        found = self._decide(self.judge, passages, text=shown, transcript=transcript)
        return {"stage": "debate" if transcript else "model", "transcript": transcript, **found}

    def _in_turns(self, text: str, passages: Passages) -> str:
        def speak(record: str, role: str) -> str:
            inputs = {"text": text, "evidence": passages.for_prompt(), "transcript": record}
            turn = ask(getattr(self, role), "detector", config=steady(self.turn_tokens), **inputs)
            return f"[{_speaker(role)}] {passages.checked(' '.join(turn.argument.split()))}"

        turns: list[str] = []
        for stage in BRIEFS:
            # The two sides answer the same record, so neither has the last word and they can speak at once.
            turns += parallel_map(partial(speak, "\n".join(turns)), [f"{side}_{stage}" for side in SIDES])
        return "\n".join(turns)

    def _in_one_call(self, text: str, passages: Passages) -> str:
        debaters = {role: getattr(self, role) for role in self.debaters()}
        speakers = "\n".join(f"[{_speaker(role)}] {one.signature.instructions}" for role, one in debaters.items())
        with dspy.context(trace=None):
            debate = ask(
                _hold_debate,
                "detector",
                text=text,
                evidence=passages.for_prompt(),
                speakers=speakers,
                config=steady(self.turn_tokens * len(debaters)),
            )
        transcript = passages.checked(debate.transcript)
        if dspy.settings.trace is not None:
            # Stock optimizers learn only of predictors that appear in the trace.
            for role, predictor in debaters.items():
                turn = transcript.partition(f"[{_speaker(role)}]")[2].partition("\n")[0].strip()
                dspy.settings.trace.append((predictor, {"text": text}, dspy.Prediction(argument=turn or transcript)))
            del dspy.settings.trace[: -dspy.settings.max_trace_size]
        return transcript


def _speaker(role: str) -> str:
    return role.replace("_", " ")
