"""The in-process engine behind `local/<hub id or folder>`.

PyTorch and transformers are imported at first use, so this module imports on the core install.
"""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from dspy import lm15

from salf.errors import InputError, SalfError, require_extra
from salf.models.local.chat import ChatFormat, Prompt
from salf.models.local.choices import opening_tokens, score_spelling
from salf.models.local.jobs import Job

if TYPE_CHECKING:
    from salf.models.local.reply import Choices
    from salf.models.local.worker import Worker

DEFAULT_MAX_TOKENS = 512
_SMALL_PARAMETERS = 2e9


class _Lazy[T]:
    """Made once, at first use. Threads that waited for a failed attempt share its error; a later call tries again."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._failure: tuple[float, SalfError] | None = None
        self.made: T | None = None

    def get(self) -> T:
        asked = time.monotonic()
        with self._lock:
            if self.made is None:
                if self._failure and self._failure[0] > asked:
                    raise self._failure[1]
                try:
                    self.made = self._make()
                except SalfError as error:
                    self._failure = time.monotonic(), error
                    raise
            return self.made


class LocalEngine:
    """Answers requests from any number of threads, batching those that are in flight together."""

    continues_replies = True

    def __init__(self, name: str, cache_bytes: int | None = None) -> None:
        self.name = name
        self._source = str(Path(name).expanduser()) if name.startswith("~") else name
        self._cache_bytes = cache_bytes
        self._end_tokens: set[int] = set()
        self._config = _Lazy(self._load_config)
        self._chat = _Lazy(self._load_chat)
        self._worker = _Lazy(self._start_worker)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def sees_images(self) -> bool:
        return getattr(self._config.get(), "vision_config", None) is not None

    @property
    def is_small(self) -> bool:
        """Going by the size of its layers, which needs no weights to be loaded."""
        config = self._config.get().get_text_config()
        return bool(12 * config.num_hidden_layers * config.hidden_size**2 < _SMALL_PARAMETERS)

    def count_tokens(self, request: lm15.Request) -> int:
        """The exact number of input tokens. Loads no weights."""
        return len(self._chat.get().prompt(request).tokens)

    def complete(self, request: lm15.Request) -> lm15.Response:
        chat, config = self._chat.get(), request.config
        from salf.models.local.reply import write_reply

        prompt = chat.prompt(request)
        words = list(dict.fromkeys((config.extensions or {}).get("choices") or ()))
        gap = " " if request.messages[-1].role == "assistant" else ""
        spelling = max((len(chat.encode(gap + word)) for word in words), default=1)
        room = chat.context_length - len(prompt.tokens) - spelling + 1
        if room < 1:
            raise lm15.ContextLengthError(
                f"the input has {len(prompt.tokens)} tokens; local/{self.name} reads {chat.context_length} at most"
            )
        worker = self._worker.get()
        choices = self._weigh(words, gap, prompt) if words else None
        limit = min(config.max_tokens or DEFAULT_MAX_TOKENS, room)
        writer = write_reply(chat, config, prompt, limit, self._end_tokens, choices)
        job = Job(prompt, limit + spelling - 2, writer)  # the last token written is never read
        (reply,) = worker.run([job])
        return lm15.Response(
            id=None,
            model=request.model,
            message=lm15.Message.assistant(reply.text),
            finish_reason=reply.finish_reason,
            usage=lm15.Usage(input_tokens=len(prompt.tokens), output_tokens=reply.tokens, cache_read_tokens=job.reused),
            logprobs=reply.logprobs or None,
        )

    def cancel(self) -> None:
        """Fail the calls in flight with ModelError. Later calls are served as usual."""
        if self._worker.made:
            self._worker.made.cancel()

    def _weigh(self, words: list[str], gap: str, prompt: Prompt) -> Choices:
        from salf.models.local.reply import Choices

        chat = self._chat.get()
        if openings := opening_tokens(chat, words):
            return Choices(words, gap, openings=openings)
        spellings = [chat.encode(gap + word) for word in words]
        jobs = [Job(prompt, len(tokens), score_spelling(tokens)) for tokens in spellings]
        return Choices(words, gap, scores=self._worker.get().run(jobs))

    def _load_config(self) -> Any:
        for module in ("torch", "transformers"):
            require_extra("local", module, f"local/{self.name}")
        from salf.models.local.loading import load_config

        return load_config(self._source)

    def _load_chat(self) -> ChatFormat:
        config = self._config.get()
        from salf.models.local.loading import load_processor, load_tokenizer

        if self.sees_images:
            from salf.models.local.vision import VisionFormat

            return VisionFormat(self.name, load_processor(self._source), config)
        return ChatFormat(self.name, load_tokenizer(self._source), config)

    def _start_worker(self) -> Worker:
        from salf.models.local.batching import BatchRunner
        from salf.models.local.loading import load_model, spare_bytes
        from salf.models.local.packed import pack
        from salf.models.local.plain import PlainRunner
        from salf.models.local.worker import Worker

        cache_bytes = _configured_cache_bytes() if self._cache_bytes is None else self._cache_bytes
        model = load_model(self._source, self.sees_images)
        ends = model.generation_config.eos_token_id
        self._end_tokens = {*(ends if isinstance(ends, list) else [ends]), self._chat.get().tokenizer.eos_token_id}
        packed = None if self.sees_images else pack(model)
        if not packed:
            return Worker(PlainRunner(model))
        return Worker(BatchRunner(packed, spare_bytes(model.device) if cache_bytes is None else cache_bytes))


def _configured_cache_bytes() -> int | None:
    megabytes = os.environ.get("SALF_LOCAL_CACHE_MB")
    if not megabytes:
        return None
    if not megabytes.isdecimal():
        raise InputError(f"SALF_LOCAL_CACHE_MB must be a whole number of megabytes, not {megabytes!r}")
    return int(megabytes) * 2**20


_engines: dict[str, LocalEngine] = {}


def local_engine(name: str) -> LocalEngine:
    """The process's one engine for a hub id or folder (without `local/`). It loads at first use."""
    return _engines.setdefault(name, LocalEngine(name))
