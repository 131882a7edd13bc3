"""Which pretrained encoder suits the language of a data set."""

import random
from collections.abc import Sequence

import regex

from salf.programs.screen.ngrams import TOKEN

ENGLISH = "FacebookAI/roberta-base"
CHINESE = "google-bert/bert-base-chinese"
MULTILINGUAL = "FacebookAI/xlm-roberta-base"

_SAMPLED_TEXTS = 500
_HAN = regex.compile(r"\p{Han}")


def layers_for(encoder: str) -> tuple[int, ...]:
    """In cross-validation, low layers served English as well as the top ones did. Chinese gained from depth."""
    return (6, 12) if encoder == CHINESE else (2, 4)


def encoder_for(texts: Sequence[str]) -> str:
    """A one-language encoder if nearly all of `texts` are English or Chinese, and otherwise the multilingual one."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    english, chinese = [], []
    for text in random.Random(0).sample(texts, min(len(texts), _SAMPLED_TEXTS)):
        if words := [token for token in TOKEN.findall(text[:500].lower()) if token.isalpha()]:
            english.append(sum(word in ENGLISH_STOP_WORDS for word in words) > 0.15 * len(words))
            # Japanese has fewer Han characters than this, among its kana.
            chinese.append(sum(bool(_HAN.match(word)) for word in words) > 0.7 * len(words))
    for encoder, votes in ((ENGLISH, english), (CHINESE, chinese)):
        if sum(votes) > 0.8 * len(votes):
            return encoder
    return MULTILINGUAL
