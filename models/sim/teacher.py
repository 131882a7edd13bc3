"""The simulated teacher: it names terms that separate the labelled examples it is shown, some by accident."""

import re
from collections import Counter

from salf.models.sim.judge import cues
from salf.models.sim.prompt import SimPrompt, chance, quote, quoted, vocabulary

TERMS_PER_CLASS = 4
_LABEL = re.compile(r"\blabel\b(?: is|[\"']?\s*[:=])\s*[\"']?(fake|real)\b", re.I)
_CURRENT = re.compile(r"```\n(.*?)\n```", re.S)
_CAPITALISED = re.compile(r"\b[A-Z][\w'’]*")


def rules(prompt: SimPrompt) -> str:
    return "\n".join(_new_rules(prompt)) or "Weigh the wording with care."


def instructions(prompt: SimPrompt) -> str:
    """The instructions that it was shown, with what it was told or found added."""
    named = [text for name, text in prompt.inputs.items() if re.search("instruction|prompt", name)]
    current = named[0] if named else next(iter(_CURRENT.findall(prompt.question)), "Judge the text.")
    if advice := prompt.inputs.get("changes"):
        return f"{current}\n{advice}"
    if told := quoted(prompt.inputs.get("strategy", "")):
        return f"{current}\nWords such as {quote(told)} point to fake news."
    return "\n".join([current, *_new_rules(prompt)])


def weaknesses(prompt: SimPrompt) -> str:
    exposed = list(cues(prompt.inputs.get("findings", "")))
    return f"The detector went by {quote(exposed)}." if exposed else "The detector named nothing in particular."


def changes(prompt: SimPrompt) -> str:
    exposed = quoted(prompt.inputs.get("weaknesses", ""))[: 3 * TERMS_PER_CLASS]
    return f"Avoid the words {quote(exposed)}." if exposed else "Vary the rhythm of the sentences."


def strategy(prompt: SimPrompt) -> str:
    avoided = quoted(prompt.inputs.get("prompt", ""))
    return f"The rewriter hides {quote(avoided)}." if avoided else "The rewriter varies the wording."


def _new_rules(prompt: SimPrompt) -> list[str]:
    """An example is whatever stands between the previous stated label and its own."""
    pieces = _LABEL.split(prompt.question)
    examples = [(text, label.lower()) for text, label in zip(pieces[::2], pieces[1::2], strict=False)]
    counts = {label: Counter[str]() for label in ("fake", "real")}
    for text, label in examples:
        counts[label].update(vocabulary(text))
    sizes = Counter(label for _, label in examples)
    lower_case = vocabulary(_CAPITALISED.sub(" ", prompt.question))
    # The prompt's own wording, around the examples, is no part of them.
    unusable = set(cues(prompt.question)) | vocabulary(pieces[-1]) | {"fake", "real"}
    found = []
    for label, other in (("fake", "real"), ("real", "fake")):
        merit = {
            term: count / sizes[label]
            - counts[other][term] / max(1, sizes[other])
            + 0.2 * chance(term, prompt.seed, len(prompt.question))
            for term, count in counts[label].items()
            if term in lower_case and term not in unusable and len(term) > 1 and term.isalpha()
        }
        if best := sorted(merit, key=merit.__getitem__, reverse=True)[:TERMS_PER_CLASS]:
            found.append(f"Words such as {quote(best)} point to {label} news.")
    return found
