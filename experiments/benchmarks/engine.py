"""A batch of debates on the local engine, against one transformers `generate` call per request.

    OMP_NUM_THREADS=1 python -m salf.experiments.benchmarks.engine DATA --mode turns

The debates run on the engine first, from an empty cache. `generate` is then given the same prompts, and writes as
many tokens for each. Loading is not timed. Prints one JSON line; exits 3 if a target is missed.
"""

import argparse
import json
import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import dspy
import numpy as np
import torch
import transformers
from dspy import lm15

from salf.data.reading import read_items
from salf.data.splits import balanced_sample
from salf.models.local import loading
from salf.models.local.chat import ChatFormat
from salf.models.local.choices import opening_tokens
from salf.models.local.engine import LocalEngine
from salf.models.local.repetition import RepetitionGuard
from salf.models.metered import Line, MeteredLM
from salf.programs.debate import DEFAULT_TURN_TOKENS, DebateDetector, DebateMode
from salf.programs.verdicts import judge_all
from salf.text import DEFAULT_READ_WORDS

TARGET_SPEED_UP = 4.0
TARGET_CORRELATION = 0.98


@dataclass(frozen=True)
class Call:
    request: lm15.Request
    response: lm15.Response


class RecordingEngine(LocalEngine):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.calls: list[Call] = []

    def complete(self, request: lm15.Request) -> lm15.Response:
        response = super().complete(request)
        self.calls.append(Call(request, response))
        return response


class Generate:
    """The plain way, with the engine's guards against loops and echoed tags, so that the replies can be compared."""

    def __init__(self, name: str) -> None:
        self.model = loading.load_model(name, sees_images=False)
        self.chat = ChatFormat(name, loading.load_tokenizer(name), self.model.config)

    def __call__(self, request: lm15.Request, tokens: int) -> tuple[str, Any]:
        """The reply, and the logits of its first token."""
        prompt = torch.tensor([self.chat.prompt(request).tokens], device=self.model.device)
        guard = RepetitionGuard()

        def discourage_loops(so_far: Any, scores: Any) -> Any:
            if so_far.shape[1] > prompt.shape[1]:
                guard.add(int(so_far[0, -1]))
            for token, penalty in guard.penalties().items():
                scores[0, token] -= penalty
            return scores

        output = self.model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            min_new_tokens=tokens - 1,
            max_new_tokens=tokens,
            begin_suppress_tokens=self.chat.tag_openers,
            logits_processor=transformers.LogitsProcessorList([discourage_loops]),
            output_logits=True,
            return_dict_in_generate=True,
        )
        return self.chat.decode(output.sequences[0, prompt.shape[1] :].tolist()), output.logits[0][0]

    def verdict_logit(self, logits: Any) -> float:
        fake, real = (logits[tokens].logsumexp(0) for tokens in opening_tokens(self.chat, ["fake", "real"]) or ())
        return float(fake - real)


def measure(name: str, detector: DebateDetector, texts: list[str], clock: Any) -> dict[str, Any]:
    engine, generate = RecordingEngine(name), Generate(name)
    warm_up = lm15.Request(model=name, messages=[lm15.Message.user("Hello")], config=lm15.Config(max_tokens=2))
    engine.complete(warm_up)
    generate(warm_up, 2)
    engine.calls.clear()

    start = clock()
    with dspy.context(lm=MeteredLM(f"local/{name}", Line(engine)), num_threads=32):
        judge_all(detector, texts)
    engine_seconds, start = clock() - start, clock()
    plain = [generate(call.request, call.response.usage.output_tokens) for call in engine.calls]
    generate_seconds = clock() - start

    logits, same_text = [], []
    for call, (text, first_logits) in zip(engine.calls, plain, strict=True):
        if call.response.logprobs:
            logprob = {top.token: top.logprob for top in call.response.logprobs[0].top}
            logits.append((logprob["fake"] - logprob["real"], generate.verdict_logit(first_logits)))
        else:
            same_text.append(text == call.response.text)
    ours, theirs = np.array(logits).T
    usage = [call.response.usage for call in engine.calls]
    return {
        "debates": len(texts),
        "requests": len(usage),
        "input_tokens": sum(one.input_tokens for one in usage),
        "reused_tokens": sum(one.cache_read_tokens for one in usage),
        "output_tokens": sum(one.output_tokens for one in usage),
        "engine_seconds": round(engine_seconds, 1),
        "generate_seconds": round(generate_seconds, 1),
        "speed_up": generate_seconds / engine_seconds,
        "logit_correlation": float(np.corrcoef(ours, theirs)[0, 1]),
        "largest_logit_difference": float(np.abs(ours - theirs).max()),
        "share_of_arguments_identical": float(np.mean(same_text)),
    }


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds politifact/train.jsonl.gz")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--mode", choices=get_args(DebateMode), default="turns")
    parser.add_argument("--debates", type=int, default=16)
    parser.add_argument("--read-words", type=int, default=DEFAULT_READ_WORDS)
    parser.add_argument("--turn-tokens", type=int, default=DEFAULT_TURN_TOKENS)
    options = parser.parse_args(arguments)

    logging.getLogger("dspy.clients.lm").setLevel(logging.ERROR)  # turns are cut short on purpose
    items = balanced_sample(read_items(options.data / "politifact" / "train.jsonl.gz"), options.debates, seed=0)
    detector = DebateDetector(options.mode, read_words=options.read_words, turn_tokens=options.turn_tokens)
    # On one thread of a CPU, process time is not disturbed by whatever else the machine runs.
    alone = torch.get_num_threads() == 1 and loading.placement()[0].type == "cpu"
    clock = time.process_time if alone else time.perf_counter
    result = measure(options.model, detector, [item.text for item in items], clock)
    print(json.dumps({"mode": options.mode, "clock": clock.__name__, **result}))
    return 0 if result["speed_up"] >= TARGET_SPEED_UP and result["logit_correlation"] >= TARGET_CORRELATION else 3


if __name__ == "__main__":
    raise SystemExit(main())
