"""Topics for items that come with none: clusters of their embeddings, named by key phrases."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np

from salf.experiments.study.phrases import count_phrases, distinct, stop_words, telling
from salf.text import excerpt, terms

DEFAULT_TOPICS = 8
ITEMS_PER_TOPIC = 10
"""On average, at least."""

_DIMENSIONS = 64
_MOST_TEXTS_NAMED_FROM = 150


def discover_topics(texts: Sequence[str], count: int, seed: int) -> list[str]:
    """Each text's topic, of `count` at most."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    openings = [excerpt(text) for text in texts]
    with warnings.catch_warnings():
        # Raised when copies leave fewer distinct texts than topics, which only means fewer topics.
        warnings.simplefilter("ignore", ConvergenceWarning)
        clusters = KMeans(count, n_init=5, random_state=seed).fit_predict(_latent_vectors(openings, seed))
    members = {
        int(cluster): [openings[n] for n in np.flatnonzero(clusters == cluster)[:_MOST_TEXTS_NAMED_FROM]]
        for cluster in np.unique(clusters)
    }
    counts = {cluster: count_phrases(group) for cluster, group in members.items()}
    everywhere, total = sum(counts.values(), Counter[str]()), sum(map(len, members.values()))
    names = {}
    for number, (cluster, group) in enumerate(members.items(), 1):
        ranked = telling(counts[cluster], len(group), everywhere - counts[cluster], total - len(group), at_least=0)
        names[cluster] = f"{number}. {', '.join(distinct(ranked, 3)) or 'other'}"
    return [names[cluster] for cluster in clusters]


def _latent_vectors(texts: Sequence[str], seed: int) -> np.ndarray:
    """Latent semantic analysis, which needs no model."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    words = [sorted(set(terms(text)) - stop_words()) for text in texts]
    uses = Counter(word for group in words for word in group)
    # The constant term keeps the matrix from being empty when no two texts share a word.
    shared = [["", *(word for word in group if uses[word] > 1)] for group in words]
    matrix = TfidfVectorizer(analyzer=list, max_features=30_000).fit_transform(shared)
    left, weights, _ = randomized_svd(
        matrix, min(_DIMENSIONS, max(len(texts) // 8, 2), *matrix.shape), random_state=seed
    )
    return np.asarray(normalize(left * weights))
