"""Reading a choice among words from the logits."""

from collections import Counter
from collections.abc import Sequence

from salf.models.local.chat import ChatFormat
from salf.models.local.jobs import Writer


def opening_tokens(chat: ChatFormat, choices: Sequence[str]) -> list[list[int]] | None:
    """For each choice, the tokens that open it, in any case and with or without a leading space.

    None if the first token cannot tell the choices apart, as with "very high" and "very low".
    """
    openings = [_openings(chat, choice) for choice in choices]
    uses = Counter(token for tokens in openings for token in tokens)
    spelled = [chat.encode(choice)[0] for choice in choices]
    if any(uses[token] != 1 for token in spelled):
        return None
    return [sorted(token for token in tokens if uses[token] == 1) for tokens in openings]


def _openings(chat: ChatFormat, choice: str) -> set[int]:
    forms = {choice, choice.lower(), choice.capitalize(), choice.upper()}
    firsts = {chat.encode(space + form)[0] for form in forms for space in ("", " ")}
    # A bare space or part of a character would open many other words too.
    return {token for token in firsts if chat.decode([token]).strip(" \ufffd")}


def score_spelling(tokens: list[int]) -> Writer:
    """Returns the log-probability that the reply opens with exactly `tokens`."""
    total = 0.0
    read: list[int] = []
    for token in tokens:
        logits = yield read
        total += float(logits.log_softmax(0)[token])
        read = [token]
    return total
