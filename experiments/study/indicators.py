"""The phrases that raters use to explain their verdicts on fakes that they missed and fakes that they caught."""

import pandas as pd

from salf.experiments.study.phrases import count_phrases
from salf.experiments.study.record import Indicators, Phrase
from salf.text import clean

_FEWEST_USES = 4
_MOST_PHRASES = 300
_MOST_EXPLANATIONS = 3000


def find_indicators(table: pd.DataFrame, seed: int, absent: list[str]) -> list[Indicators]:
    """For each source that explains itself, the commonest phrases that it used more than three times."""
    explained = table[(table["label"] == "fake") & (table["verdict"] != "") & (table["explanation"] != "")]
    found = []
    for source, own in explained.groupby("source", sort=False):
        rows = own.sample(min(len(own), _MOST_EXPLANATIONS // explained["source"].nunique()), random_state=seed)
        texts = [rows["explanation"][rows["correct"] == correct] for correct in (0, 1)]
        missed, caught = (count_phrases(map(clean, group), shortest=2) for group in texts)
        common = sorted((-uses, text) for text, uses in (missed + caught).items() if uses >= _FEWEST_USES)
        phrases = [Phrase(text=text, missed=missed[text], caught=caught[text]) for _, text in common[:_MOST_PHRASES]]
        if phrases:
            found.append(Indicators(source=source, missed=len(texts[0]), caught=len(texts[1]), phrases=phrases))
    if not found:
        reason = "no verdict on a fake has one" if explained.empty else "no phrase occurs more than three times in them"
        absent.append(f"The indicator phrases come from explanations, and {reason}.")
    return found
