"""From a request to the tokens that a chat model reads."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dspy import lm15
from jinja2 import TemplateError

from salf.errors import ModelError


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    media: dict[str, Any] = field(default_factory=dict)
    """Further inputs of the first forward pass, such as pixels."""


class ChatFormat:
    """The tokenizer and chat template of a text model."""

    def __init__(self, name: str, tokenizer: Any, config: Any, templated: Any = None) -> None:
        self.name = name
        self.tokenizer = tokenizer
        self.context_length: int = (
            getattr(config.get_text_config(), "max_position_embeddings", None) or tokenizer.model_max_length
        )
        self._templated = templated or tokenizer
        if not self._templated.chat_template:
            raise ModelError(f"local/{name} has no chat template: choose a chat (instruct) model")
        markers = [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if len(token.content) > 1 and (token.special or re.fullmatch(r"[<\[].+[>\]]", token.content))
        ]
        self._marker_start = re.compile(f"(?={'|'.join(map(re.escape, markers)) or '(?!)'}).")

    def prompt(self, request: lm15.Request) -> Prompt:
        return Prompt(self.encode(self._render(request)))

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    @cached_property
    def tag_openers(self) -> list[int]:
        """The tokens whose text starts with "<". Special tokens have no text."""
        likely = [token for piece, token in self.tokenizer.get_vocab().items() if "<" in piece]
        return [token for token in likely if self.decode([token]).lstrip().startswith("<")]

    def _render(self, request: lm15.Request) -> str:
        turns = [("user" if turn.role == "developer" else turn.role, turn.parts) for turn in request.messages]
        if not request.system:
            return self._apply_template(turns)
        system = (lm15.TextPart(request.system),) if isinstance(request.system, str) else request.system
        try:
            return self._apply_template([("system", system), *turns])
        except TemplateError:  # some templates refuse a system turn
            (role, parts), *later = turns
            return self._apply_template([(role, (*system, lm15.TextPart("\n\n"), *parts)), *later])

    def _apply_template(self, turns: list[tuple[str, tuple[Any, ...]]]) -> str:
        begun = turns[-1][0] == "assistant"
        text: str = self._templated.apply_chat_template(
            [{"role": role, "content": self._content(parts)} for role, parts in turns],
            tokenize=False,
            add_generation_prompt=not begun,
            continue_final_message=begun,
            **({"enable_thinking": False} if "enable_thinking" in str(self._templated.chat_template) else {}),
        )
        return text

    def _content(self, parts: tuple[Any, ...]) -> Any:
        for part in parts:
            if part.type != "text":
                raise ModelError(f"local/{self.name} cannot read {part.type} input")
        # Joined first, so that a marker cannot be assembled from two parts.
        return self._marker_start.sub(r"\g<0> ", "".join(part.text for part in parts))
