import time

import pytest

pytest.importorskip("torch")

from salf.experiments.benchmarks.engine import measure
from salf.programs.debate import DebateDetector
from support.news import make_items
from support.tiny_models import save_chat_model


def test_debates_on_the_engine_reuse_their_article_and_agree_with_generate(tmp_path):
    name = save_chat_model(tmp_path, max_position_embeddings=2000)
    texts = [item.text for item in make_items(4)]
    result = measure(name, DebateDetector("turns", turn_tokens=6), texts, time.perf_counter)
    assert result["requests"] == 7 * len(texts)
    assert result["reused_tokens"] > result["input_tokens"] / 2
    assert result["logit_correlation"] > 0.98
