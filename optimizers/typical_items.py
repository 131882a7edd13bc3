"""Examples that cost no tokens to choose: the training items whose words are most typical of their class."""

from collections.abc import Sequence

import numpy as np

from salf.data.items import Item
from salf.data.splits import balanced_sample, classes_in_turn
from salf.text import excerpt, terms

_MOST_ITEMS = 2000


def most_typical(items: Sequence[Item], words_shown: int, seed: int) -> list[Item]:
    """The classes take turns, each from the item that a word classifier is surest of. One version of each article."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    items = balanced_sample(items, _MOST_ITEMS, seed)
    texts, is_fake = [excerpt(item.text, words_shown) for item in items], np.array([item.is_fake for item in items])
    if is_fake.all() or not is_fake.any() or not any(map(terms, texts)):
        return items
    features = TfidfVectorizer(analyzer=terms).fit_transform(texts)
    lean = LogisticRegression(class_weight="balanced").fit(features, is_fake).decision_function(features)
    by_article: dict[str, Item] = {}
    for place in np.argsort(np.where(is_fake, -lean, lean), kind="stable"):
        by_article.setdefault(items[place].source, items[place])
    return classes_in_turn(list(by_article.values()))
