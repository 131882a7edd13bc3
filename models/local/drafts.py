"""Guessing the next tokens from earlier text ("prompt lookup"), so that one pass can write several.

A guess is kept only if the reply would have picked that very token, so guessing changes no reply.
"""

_KEY_TOKENS = 3
_MAX_DRAFT_TOKENS = 8


class Drafter:
    def __init__(self, prompt: list[int]) -> None:
        self._text: list[int] = []
        self._follower: dict[tuple[int, ...], int] = {}
        self._source: int | None = None  # where the passage that is being copied goes on
        self._streak = 0
        self.extend(prompt)

    def extend(self, tokens: list[int]) -> None:
        for token in tokens:
            self._follower[tuple(self._text[-_KEY_TOKENS:])] = len(self._text)
            self._text.append(token)
            if self._source is not None and self._text[self._source] == token:
                self._source, self._streak = self._source + 1, self._streak + 1
            else:
                self._source, self._streak = self._follower.get(tuple(self._text[-_KEY_TOKENS:])), 0

    def draft(self, most: int) -> list[int]:
        """Longer, the longer the copying has gone on: a wrong guess costs about half of what a right one saves."""
        if self._source is None:
            return []
        return self._text[self._source : self._source + min(most, 1 + self._streak // 2, _MAX_DRAFT_TOKENS)]
