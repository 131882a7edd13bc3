"""Replies that are no rewrite at all: refusals, copies and loops."""

import regex

from salf.programs.fidelity.passage import Passage

_COPIED_SHARE = 0.95
_REPEATED_SHARE = 0.25

_DECLINING = (
    r"\b(?:I|we)(?: ca(?:nno|n['’]?)t| won['’]t| will not|(?:['’]m| am| are) (?:unable|not able|not going))"
    r"(?: to)? (?:\w+ly )?(?:help|assist|rewrite|reword|rephrase|paraphrase|fulfil+|comply|provide|create|generate"
    r"|produce|write|complete|continue|do (?:that|this)|engage|participate)\b"
    r"|\bas an? (?:AI|language model)\b|\bI (?:must |have to )?(?:decline|refuse)\b"
    r"|^I(?:['’]m sorry| apologi[sz]e), but\b"
    r"|我.{0,3}(?:无法|不能|不会|不便)(?:为[您你]|帮[您你助]?|协助)?(?:改写|重写|协助|帮|满足|完成|提供)"
    r"|作为(?:一个|一名)?(?:AI|人工智能|语言模型)|^(?:很|非常)?(?:抱歉|对不起).{0,12}(?:无法|不能)"
)
_REFUSAL = regex.compile(_DECLINING, regex.I)
_OPENING = 200


def is_refusal(original: Passage, rewrite: Passage) -> bool:
    """Whether the reply is empty or opens by declining. Someone in the story may decline too, in its own words."""
    if not rewrite.words:
        return True
    if not _REFUSAL.search(rewrite.text[:_OPENING]):
        return False
    return 2 * len(rewrite.stems & original.stems) <= len(rewrite.stems)


def is_copy(original: Passage, rewrite: Passage) -> bool:
    """Whether nearly every pair of neighbouring words is the original's, whatever the case and punctuation."""
    copied = set(_runs(original, 2))
    pairs = _runs(rewrite, 2)
    if not pairs:
        return rewrite.words[0].lower in {word.lower for word in original.words}
    return sum(pair in copied for pair in pairs) >= _COPIED_SHARE * len(pairs)


def is_loop(original: Passage, rewrite: Passage) -> bool:
    """Whether the reply repeats itself far more than the original does."""
    repeated = _repeated_share(rewrite)
    return repeated > _REPEATED_SHARE and repeated - _repeated_share(original) > _REPEATED_SHARE


def _repeated_share(passage: Passage) -> float:
    runs = _runs(passage, 4)
    return 1 - len(set(runs)) / len(runs) if runs else 0


def _runs(passage: Passage, length: int) -> list[tuple[str, ...]]:
    words = [word.lower for word in passage.words]
    return list(zip(*(words[start:] for start in range(length)), strict=False))
