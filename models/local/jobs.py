"""The unit of work between callers and the thread that runs the model."""

from collections.abc import Generator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from salf.models.local.chat import Prompt

Writer = Generator[list[int], Any, Any]
"""Is sent the logits of the next token, yields the tokens to read next, and returns the job's result."""


@dataclass(eq=False)
class Job:
    prompt: Prompt
    room: int
    """The most tokens that `writer` will add to the prompt."""
    writer: Writer
    result: Future[Any] = field(default_factory=Future)
    reused: int = 0
    """Prompt tokens that came from the prefix cache."""

    def __post_init__(self) -> None:
        next(self.writer)

    def advance(self, logits: Any) -> list[int]:
        """The tokens to read next; none once the job has ended."""
        try:
            return self.writer.send(logits)
        except StopIteration as end:
            self.result.set_result(end.value)
        except Exception as error:
            self.fail(error)
        return []

    def fail(self, error: BaseException) -> None:
        if not self.result.done():
            self.result.set_exception(error)


class Runner(Protocol):
    def step(self, waiting: list[Job]) -> None:
        """Run one forward pass, taking from `waiting` the jobs there is room for."""

    def jobs(self) -> list[Job]:
        """The jobs taken and not yet ended."""

    def clear(self) -> None:
        """Forget those jobs."""
