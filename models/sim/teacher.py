"""The simulated teacher: it names terms that separate the labelled examples it is shown, some by accident."""

import json
import re
from collections import Counter
from heapq import nlargest

from salf.models.sim.examples import feedback_records, labelled_examples
from salf.models.sim.judge import ATTENTION, cues
from salf.models.sim.prompt import SimPrompt, chance, quote, quoted, vocabulary

TERMS_PER_CLASS = 4
WHIM = 0.75
"""How far chance can lift a term above a better one, in standard errors."""
_NOTICED = 100
# What it guesses when it is shown no example. Whether a guess is any good depends on the data.
_HUNCHES = {
    1: "shocking breaking secret hoax miracle exposed leaked banned viral insiders rumor you 震惊 转发 真相 紧急",
    -1: "said according percent reported official committee budget published survey today we 记者 发布 表示 目前",
}
_CURRENT = re.compile(r"```\n(.*?)\n```", re.S)
_LAST_ATTEMPT = re.compile(r"Instruction #1: (.*?)»?\s*\[\d+\] «?Prefix #1", re.S)
_OWN_RULE = re.compile(r"\s*(?:- )?Words such as \".*?\" point to (?:fake|real) news\.")
_CAPITALISED = re.compile(r"\b[A-Z][\w'’]*")


def rules(prompt: SimPrompt) -> str:
    return "\n".join(_stated(_new_cues(prompt))) or "Weigh the wording with care."


def observations(prompt: SimPrompt) -> str:
    """Notes on a data set: what earlier notes said, and what the examples add."""
    return " ".join(_stated(_noted(prompt) | _new_cues(prompt))) or "The items are news."


def advice(prompt: SimPrompt) -> str:
    roles = re.findall(r'"(.+?)"', prompt.inputs.get("module_names", ""))
    said = rules(prompt) if labelled_examples(prompt) else _avoid(list(cues(prompt.question.replace('\\"', '"'))))
    return json.dumps(dict.fromkeys(roles, said), ensure_ascii=False)


def instructions(prompt: SimPrompt) -> str:
    """The instructions that it was shown, with what it was told or found added, and what it found wrong left out."""
    named = [text for name, text in prompt.inputs.items() if re.search("instruction|prompt", name)]
    current = named[0] if named else next(iter(_CURRENT.findall(prompt.question)), "Judge the text.")
    current = next(iter(_LAST_ATTEMPT.findall(current)), current).strip("«» \n")
    if told_changes := prompt.inputs.get("changes"):
        return f"{current}\n{told_changes}"
    if told := quoted(prompt.inputs.get("strategy", "")):
        return f"{current}\nWords such as {quote(told)} point to fake news."
    examples, feedback = labelled_examples(prompt), " ".join(said for _, said in feedback_records(prompt))
    if feedback and not examples:
        return f"{current}\n{_avoid(list(cues(feedback)))}"
    added = _noted(prompt) | _new_cues(prompt) or _guesses(prompt)
    lean = _leanings(examples)
    old = cues(" ".join(_OWN_RULE.findall(current)))
    upheld = sorted((t for t in old if old[t] * lean.get(t, 0.0) >= 0), key=lambda t: -old[t] * lean.get(t, 0.0))
    kept = {term: old[term] for term in upheld[: max(0, ATTENTION - len(added))]}
    return "\n".join([_OWN_RULE.sub("", current), *_stated(kept | added)])


def weaknesses(prompt: SimPrompt) -> str:
    exposed = list(cues(prompt.inputs.get("findings", "")))
    return f"The detector went by {quote(exposed)}." if exposed else "The detector named nothing in particular."


def changes(prompt: SimPrompt) -> str:
    return _avoid(quoted(prompt.inputs.get("weaknesses", "")))


def strategy(prompt: SimPrompt) -> str:
    avoided = quoted(prompt.inputs.get("prompt", ""))
    return f"The rewriter hides {quote(avoided)}." if avoided else "The rewriter varies the wording."


def _avoid(exposed: list[str]) -> str:
    words = exposed[: 3 * TERMS_PER_CLASS]
    return f"Avoid the words {quote(words)}." if words else "Vary the rhythm of the sentences."


def _stated(found: dict[str, int]) -> list[str]:
    return [
        f"Words such as {quote(words)} point to {label} news."
        for label, sign in (("fake", 1), ("real", -1))
        if (words := [term for term in found if found[term] == sign])
    ]


def _noted(prompt: SimPrompt) -> dict[str, int]:
    return cues(" ".join(text for name, text in prompt.inputs.items() if re.search("observations|dataset", name)))


def _guesses(prompt: SimPrompt) -> dict[str, int]:
    return {
        term: sign
        for sign, words in _HUNCHES.items()
        for term in sorted(words.split(), key=lambda term: chance(term, prompt.seed))[:TERMS_PER_CLASS]
    }


def _leanings(examples: list[tuple[str, str]]) -> dict[str, float]:
    """For each term, roughly by how many standard errors it is commoner in the fakes than in the real items."""
    counts = {label: Counter[str]() for label in ("fake", "real")}
    for text, label in examples:
        counts[label].update(vocabulary(text))
    fakes, reals = (max(1, sum(label == own for _, label in examples)) for own in counts)
    return {
        term: (counts["fake"][term] / fakes - counts["real"][term] / reals) * (fakes + reals) / 2 / (count + 2) ** 0.5
        for term, count in (counts["fake"] + counts["real"]).items()
    }


def _new_cues(prompt: SimPrompt) -> dict[str, int]:
    examples = labelled_examples(prompt)
    lower_case = frozenset[str]().union(*(vocabulary(_CAPITALISED.sub(" ", text)) for text, _ in examples))
    usable = lower_case - set(cues(prompt.question)) - {"fake", "real"}
    leanings = {t: lean for t, lean in _leanings(examples).items() if t in usable and len(t) > 1 and t.isalpha()}
    found: dict[str, int] = {}
    for sign in (1, -1):
        noticed = nlargest(_NOTICED, ((sign * lean, term) for term, lean in leanings.items() if sign * lean > 0))
        merit = {term: lean + WHIM * chance(term, prompt.seed, len(prompt.question)) for lean, term in noticed}
        found |= dict.fromkeys(sorted(merit, key=merit.__getitem__, reverse=True)[:TERMS_PER_CLASS], sign)
    return found
