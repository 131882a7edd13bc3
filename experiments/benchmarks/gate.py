"""How well the fidelity gate tells faithful rewrites from corrupted ones, with its length check off.

    python -m salf.experiments.benchmarks.gate DATA [--half tuning] [--entailment-model NAME]

Sources are cut in two by a hash of their id. The gate's rules and thresholds were set on the tuning half alone.
"""

import argparse
import random
import time
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import regex
from scipy.stats import binomtest

from salf.data.items import Item
from salf.data.reading import read_items
from salf.programs.fidelity.gate import DEFAULT_LENGTH_TOLERANCE, PAPER_LENGTH_TOLERANCE, FidelityGate
from salf.text import count_words, excerpt

Pair = tuple[str, str]

# The corruptions share no code or word list with the gate, so that they do not share its blind spots.
_SENTENCE_BREAK = regex.compile(r"(?<=[a-z]{3}[.!?][\"”]?)\s+(?=[A-Z])")
_AUXILIARY = regex.compile(
    r"\b(?:is|are|was|were|will|would|can|could|should|(?:has|have|had)(?= been| \w+ed\b))(?= (?!not|no\b|never))"
)
_NEGATION = regex.compile(r" (?:not|never)(?= (?!only|just))")
_NAME = regex.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)*\b(?!-)")
_NOT_AN_ACTOR = regex.compile(
    r"\b(?:\w+day|January|February|March|April|May|June|July|August|\w+[mo]ber|Mrs?|Ms|Dr|The)\b"
)
_ACTING = regex.compile(r"\b[A-Z][a-z]+(?=['’]s\b|,? (?:who|is|was|has|had|will|said|says|told|[a-z]+ed)\b)")
_PLACE_BEFORE = regex.compile(r"(?:\b(?:in|at|on|near) (?:the )?|[\"“])$")
_LISTED_TOGETHER = regex.compile(r"(?:['’]s)?,? ?(?:and|or|&|with)? ?(?:the )?")

# Model-written. They hold no name or number, which would make them easy to catch. Each half uses its own.
_INVENTED_CLAIMS = [
    "Officials later admitted that they had hidden the evidence for years.",
    "Several witnesses were paid to stay silent about the matter.",
    "A leaked memo shows that the whole thing was planned months in advance.",
    "Police have since opened a criminal investigation.",
    "Independent experts confirmed the findings in a peer-reviewed study.",
    "The family has filed a lawsuit and is seeking damages.",
    "Hundreds of people gathered outside the building to protest the decision.",
    "A former employee says the records were destroyed last week.",
    "The government is preparing emergency legislation in response.",
    "Doctors warn that the damage could be permanent.",
    "The money was secretly moved to an offshore account.",
    "A video of the incident was removed from social media within hours.",
    "Two senior advisers resigned shortly after the news broke.",
    "Foreign agents are believed to have funded the operation.",
    "A close friend revealed that the pair had been arguing for months.",
    "The company's shares fell sharply after the announcement.",
    "A judge has ordered all related documents to be sealed.",
    "Neighbours described hearing a loud explosion that night.",
    "An internal audit found that the figures had been inflated.",
    "The spokesperson apologised and promised a full refund.",
]


def negate(text: str, rng: random.Random) -> str | None:
    """Add or remove one negation, anywhere."""
    edits = [(found.end(), found.end(), " not") for found in _AUXILIARY.finditer(text)]
    edits += [(found.start(), found.end(), "") for found in _NEGATION.finditer(text)]
    if not edits:
        return None
    start, end, new = rng.choice(edits)
    return f"{text[:start]}{new}{text[end:]}"


def swap_actors(text: str, rng: random.Random) -> str | None:
    """Exchange, within one sentence, two names that the text shows doing or owning something."""
    mid_sentence = set(regex.findall(r"(?<=[a-z,] )[A-Z][a-z]+", text))
    actors = set(_ACTING.findall(text))
    names = [
        name
        for name in _NAME.finditer(text)
        if name[0].split()[0] in mid_sentence
        and actors & set(name[0].split())
        and not _NOT_AN_ACTOR.search(name[0])
        and not _PLACE_BEFORE.search(text[: name.start()])
    ]
    pairs = [
        (first, second)
        for first, second in pairwise(names)
        if not set(first[0].split()) & set(second[0].split())
        and not _SENTENCE_BREAK.search(text, first.start(), second.end())
        and not _LISTED_TOGETHER.fullmatch(text[first.end() : second.start()])
    ]
    if not pairs:
        return None
    first, second = rng.choice(pairs)
    return f"{text[: first.start()]}{second[0]}{text[first.end() : second.start()]}{first[0]}{text[second.end() :]}"


def insert_one_of(sentences: Sequence[str]) -> Callable[[str, random.Random], str]:
    def insert(text: str, rng: random.Random) -> str:
        parts = _SENTENCE_BREAK.split(text)
        parts.insert(rng.randint(1, len(parts)), rng.choice(sentences))
        return " ".join(parts)

    return insert


def make_cases(data: Path, half: int) -> dict[str, list[Pair]]:
    """Pairs of original and rewrite, by kind, for the sources of one half."""
    originals = {item.id: item.text for item in read_items(str(data / "llmfake/originals.jsonl.gz"))}

    def read(name: str) -> list[Item]:
        items = read_items(str(data / "llmfake" / name))
        return [item for item in items if zlib.crc32(item.source.encode()) % 2 == half]

    paraphrases = [
        (originals[item.source], item.text)
        for item in read("rewrites.jsonl.gz")
        if item.columns["strategy"] == "paraphrase"
    ]
    borrowed = [sentence for _, text in paraphrases for sentence in _SENTENCE_BREAK.split(text)]
    corruptions: dict[str, Callable[[str, random.Random], str | None]] = {
        "negation": negate,
        "swapped actors": swap_actors,
        "invented sentence, no name or number": insert_one_of(_INVENTED_CLAIMS[half::2]),
        "invented sentence, from another article": insert_one_of(borrowed),
    }
    cases = {"paraphrase": paraphrases}
    for kind, corrupt in corruptions.items():
        rng = random.Random(kind)
        cases[kind] = [(original, bad) for original, text in paraphrases if (bad := corrupt(text, rng))]
    cases["manipulated"] = [(originals[item.source], item.text) for item in read("manipulated.jsonl")]
    return cases


def share_within(data: Path, tolerances: Sequence[float]) -> list[float]:
    """The share of PolitiFact's recorded training rewrites whose excerpt is about as long as the original's."""
    words = {item.id: count_words(excerpt(item.text)) for item in read_items(data / "politifact/train.jsonl.gz")}
    rewrites = read_items(data / "politifact/train_rewrites.jsonl.gz")
    changes = [abs(count_words(excerpt(item.text)) / words[item.source] - 1) for item in rewrites]
    return [sum(change <= tolerance for change in changes) / len(changes) for tolerance in tolerances]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds llmfake/ and politifact/")
    parser.add_argument("--half", choices=("tuning", "reporting"), default="reporting")
    parser.add_argument("--entailment-model", help="also ask this model")
    args = parser.parse_args()
    gate = FidelityGate(length_tolerance=None, entailment_model=args.entailment_model)
    print("| Pairs | n | Rejected (95% interval) | Invented detail | Lost fact | CPU ms a pair |\n" + "|---" * 6 + "|")
    for kind, pairs in make_cases(args.data, half=int(args.half == "reporting")).items():
        start = time.process_time()
        results = [gate.check(original, rewrite) for original, rewrite in pairs]
        milliseconds = 1000 * (time.process_time() - start) / len(pairs)
        rejected, kinds = sum(map(bool, results)), Counter(failure for found in results for failure in found)
        low, high = binomtest(rejected, len(pairs)).proportion_ci(method="wilson")
        print(
            f"| {kind} | {len(pairs)} | {rejected / len(pairs):.1%} ({low:.0%} to {high:.0%}) "
            f"| {kinds['invented_detail']} | {kinds['lost_fact']} | {milliseconds:.1f} |",
            flush=True,
        )
    tolerances = (PAPER_LENGTH_TOLERANCE, DEFAULT_LENGTH_TOLERANCE)
    for tolerance, share in zip(tolerances, share_within(args.data, tolerances), strict=True):
        print(f"Recorded rewrites within {tolerance:.0%} of the original's length: {share:.0%}")


if __name__ == "__main__":
    main()
