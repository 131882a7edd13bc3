"""How each fake was made. Strategies are labels for analysis and things to look for; nothing here writes news."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product

import regex

from salf.experiments.study.record import StrategyCounts
from salf.programs.strategies import STRATEGIES

_SEPARATOR = regex.compile(r"[,;|，；、]|(?<=\b[PSps]\d)\s+(?=[PSps]\d\b)")


def strategies_in(value: object) -> list[str]:
    """From a list, or from text that separates them by commas, semicolons or bars. Known codes gain their names."""
    parts = value if isinstance(value, list | tuple) else _SEPARATOR.split("" if value is None else str(value))
    # A list that went through a spreadsheet arrives as "['P1', 'S2']".
    names = (str(part).strip().strip("[]'\"") for part in parts if part is not None)
    return sorted({_spelled_out(name) for name in names if name})


def _spelled_out(name: str) -> str:
    known = STRATEGIES.get(name.upper())
    return f"{name.upper()} {known.name}" if known else name


def count_together(strategies: Mapping[str, Sequence[str]]) -> StrategyCounts | None:
    """Ways of prompting (P) against ways of polishing (S), or else all strategies against each other.

    None if no item has two.
    """
    if all(len(names) < 2 for names in strategies.values()):
        return None
    together = Counter(pair for names in strategies.values() for pair in product(names, repeat=2))
    used = Counter(name for names in strategies.values() for name in names)
    prompting, polishing = (sorted(name for name in used if regex.match(rf"{kind}\d ", name)) for kind in "PS")
    commonest = sorted(name for name, _ in used.most_common(12))
    rows, columns = (polishing, prompting) if prompting and polishing else (commonest, commonest)
    return StrategyCounts(rows=rows, columns=columns, counts=[[together[a, b] for b in columns] for a in rows])
