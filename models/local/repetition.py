"""A guard against the loops that small models fall into."""

from collections import defaultdict

_FREE_TOKENS = 12
_PENALTY_PER_TOKEN = 1.0


class RepetitionGuard:
    """Makes it ever costlier to go on repeating a passage of the reply itself.

    It never sees the prompt, so a paraphrase may reuse any of its source; names and short phrases may recur.
    """

    def __init__(self) -> None:
        self._written: list[int] = []
        self._positions: dict[int, list[int]] = defaultdict(list)
        self._matches: dict[int, int] = {}  # position -> how many tokens ending there equal the end of the reply

    def add(self, token: int) -> None:
        self._matches = {at: self._matches.get(at - 1, 0) + 1 for at in self._positions[token]}
        self._positions[token].append(len(self._written))
        self._written.append(token)

    def penalties(self) -> dict[int, float]:
        """What to take off the logit of each token that would lengthen a repeat."""
        shortest_first = sorted((length, at) for at, length in self._matches.items() if length > _FREE_TOKENS)
        return {self._written[at + 1]: (length - _FREE_TOKENS) * _PENALTY_PER_TOKEN for length, at in shortest_first}
