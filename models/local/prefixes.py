"""Keys and values of recent prompts, held once per shared prefix and bounded in bytes."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

_BLOCK_TOKENS = 32


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


@dataclass(eq=False)
class _Block:
    memory: Any = None
    children: dict[tuple[int, ...], _Block] = field(default_factory=dict)


class PrefixCache:
    """A tree of blocks of tokens. The least recently used go first, and a block never before its children."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.bytes = 0
        self._root = _Block()
        self._by_age: OrderedDict[_Block, tuple[_Block, tuple[int, ...]]] = OrderedDict()

    def find(self, tokens: list[int]) -> list[Any]:
        """The memory of the longest known opening of `tokens`, in consecutive pieces."""
        pieces = []
        block = self._root
        for key in _keys(tokens):
            if key not in block.children:
                nearest = max(block.children, key=lambda other: common_length(key, other), default=())
                if length := common_length(key, nearest):
                    pieces.append(block.children[nearest].memory[..., :length, :])
                break
            block = block.children[key]
            pieces.append(block.memory)
        return pieces

    def store(self, tokens: list[int], memory: Any) -> None:
        path = [self._root]
        for index, key in enumerate(_keys(tokens)):
            parent = path[-1]
            if key not in parent.children:
                block = parent.children[key] = _Block(memory.narrow(-2, index * _BLOCK_TOKENS, len(key)).clone())
                self._by_age[block] = parent, key
                self.bytes += block.memory.nbytes
            path.append(parent.children[key])
        for block in reversed(path[1:]):
            self._by_age.move_to_end(block)
        while self.bytes > self.max_bytes:
            block, (parent, key) = self._by_age.popitem(last=False)
            del parent.children[key]
            self.bytes -= block.memory.nbytes


def _keys(tokens: list[int]) -> list[tuple[int, ...]]:
    return list(batched(tokens, _BLOCK_TOKENS, strict=False))
