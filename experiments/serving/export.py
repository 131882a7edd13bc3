"""A detector's exact messages and its parsing rule, as JSON, for clients without DSPy.

The messages are recorded from the detector itself, run on a placeholder, so they cannot drift from what it sends.
"""

from itertools import count
from pathlib import Path
from typing import Any

import dspy
from dspy.lm15 import Message, Request, Response, Usage

from salf.appeals import APPEAL
from salf.errors import InputError
from salf.models.metered import Line, MeteredLM
from salf.programs.cascade import Cascade, prompted_part
from salf.programs.detector import Detector
from salf.programs.storage import read_detector
from salf.programs.verdicts import UNSTATED_CONFIDENCE
from salf.text import MARKUP

_PARSING = {
    "label_pattern": r"(?i)^[\W_]*(?:label[\W_]*)?(fake|real)(?![^\W_])",
    "confidence_pattern": r"(?i)confidence[*:>\s]+(\d+\.?\d*|\.\d+)",
    "rule": [
        "Match label_pattern against the last reply. With no match there is no verdict: never take that as real.",
        "If the server gave log-probabilities, take the first token that begins the label, ignoring case, spaces "
        "and quotes. Sum the probabilities of its alternatives that begin 'fake', and of those that begin 'real'. "
        "A label with none gets the least listed probability, or what is left of 1 if that is less, but at least "
        "1e-9. p = fake / (fake + real).",
        "Otherwise search for confidence_pattern. Divide a value above 1 by 100, and clip it to 0.51 to 0.99. With "
        f"no value, a reply that was cut off gives no verdict, and any other {UNSTATED_CONFIDENCE}. "
        "p is that confidence for the label fake, and 1 minus it for real.",
        "p_fake = sigmoid(slope * ln(p / (1 - p)) + intercept). The verdict is fake if p_fake > threshold, "
        "whichever label the model named.",
    ],
}


def export_detector(folder: Path) -> dict[str, Any]:
    detector, model = read_detector(folder)
    if model == "none":
        raise InputError(f"{folder} is a screen alone, which sends no messages: export it with --mlflow-model PATH")
    program = prompted_part(detector)
    lacks = _lacks(detector)
    program.evidence = None
    # Braces are added until no prompt or demo happens to hold a placeholder.
    written = str([(predictor.signature.instructions, predictor.demos) for predictor in program.predictors()])
    braces = next(braces for braces in count(2) if "{" * braces not in written)
    # The threshold holds only for the messages that it was fitted on.
    recorder = _Recorder(braces, continues_replies=(model or "").startswith("local/"))
    text = recorder.placeholder("text")
    with dspy.context(lm=MeteredLM("export", Line(recorder)), salf_models=None, num_threads=1, disable_history=True):
        program(text=text)
    return {
        "format": 1,
        "compiled_on": model,
        "text": {
            "placeholder": text,
            "max_words": program.read_words,
            "appeal_pattern": APPEAL.pattern,
            "markup_pattern": MARKUP.pattern,
            "rule": [
                "Remove invisible and control characters, normalize to NFKC, turn CRLF into LF and trim. In text "
                "that is mostly Latin, replace Cyrillic and Greek look-alikes. Empty text gets no verdict.",
                "Delete the matches of appeal_pattern (ignoring case, with $ at each line's end) and trim, unless "
                "that leaves nothing.",
                "Keep the first max_words words; a Chinese character is a word. If that cuts the text, and a "
                "sentence or line ends in the last third of what is kept, cut there.",
                "Put a space after each match of markup_pattern, here and in every reply that fills a placeholder.",
                "Make the calls in order. Replace all placeholders of a message in one pass. A reply fills the "
                "placeholder that its call names, trimmed, and with runs of white space as one space if one_line.",
            ],
        },
        "calls": recorder.calls,
        "parsing": {**_PARSING, **program.calibration.model_dump()},
        "lacks": lacks,
    }


class _Recorder:
    """An engine that notes each request and replies with a placeholder."""

    sees_images = False

    def __init__(self, braces: int, continues_replies: bool) -> None:
        self._braces, self.continues_replies = braces, continues_replies
        self.calls: list[dict[str, Any]] = []

    def placeholder(self, name: str) -> str:
        return "{" * self._braces + name + "}" * self._braces

    def count_tokens(self, request: Request) -> int:
        return 1  # a usage of nothing would be taken for a missing one, and estimated

    def complete(self, request: Request) -> Response:
        config = request.config
        messages = [{"role": "system", "content": request.system}]
        messages += [{"role": message.role, "content": message.text} for message in request.messages]
        body = {"messages": messages, "max_tokens": config.max_tokens, "temperature": config.temperature}
        if messages[-1]["role"] == "assistant":
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if config.logprobs:
            reply = "real"
            self.calls.append({"body": body | {"logprobs": True, "top_logprobs": config.logprobs}})
        else:
            reply = self.placeholder(f"reply_{len(self.calls) + 1}")
            self.calls.append({"body": body, "fills": reply, "one_line": "argument" in config.extensions["reply"]})
        return Response(None, request.model, Message.assistant(reply), "stop", Usage(input_tokens=1, output_tokens=0))


def _lacks(detector: Detector) -> list[str]:
    lacks = []
    if isinstance(detector, Cascade):
        share = "consults the model only on some uncertain ones" if detector.routes else "never consults the model"
        lacks.append(
            f"The screen. This detector is a cascade: a trained screen scores every item and {share}. These "
            "messages are its debate alone, so the verdicts and the cost differ; the report scores both. "
            "`salf export --mlflow-model` packages the whole cascade."
        )
    if prompted_part(detector).evidence:
        lacks.append("The evidence. These are the messages that are sent when no trusted passage is found.")
    return lacks
