"""The simulated rewriter and similarity judge."""

import re

from salf.models.sim.prompt import SimPrompt, quoted, vocabulary
from salf.text import is_unspaced

_DROPPED = {"the", "a", "an"}
_SWAPS = {"and": "plus", "but": "yet", "said": "stated", "also": "too", "about": "around"}


def rewrite(prompt: SimPrompt) -> str:
    """Swaps or drops small words, adds a filler now and then, and disguises the terms that it was told to avoid."""
    text = prompt.inputs.get("text", "")
    unspaced = is_unspaced(text)
    for term in quoted(prompt.instructions):
        middle = len(term) // 2
        disguise = f"{term[:middle]}{'之' if unspaced else '-'}{term[middle:]}"
        text = re.sub(re.escape(term) if unspaced else rf"\b{re.escape(term)}\b", lambda _, new=disguise: new, text)  # type: ignore[misc]
    if unspaced:
        return re.sub(r"([一-鿿]{6})", r"\1也", text)
    words = [_SWAPS.get(word, word) for word in text.split() if word not in _DROPPED]
    return " ".join(f"{word} indeed" if index % 7 == 4 else word for index, word in enumerate(words))


def similarity(prompt: SimPrompt) -> str:
    original, rewritten = (vocabulary(prompt.inputs.get(name, "")) for name in ("original", "rewrite"))
    return f"{(len(original & rewritten) / max(1, len(original))) ** 0.5:.2f}"
