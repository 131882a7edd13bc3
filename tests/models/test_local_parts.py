import random

import pytest

from salf.models.local.prefixes import PrefixCache, common_length
from salf.models.local.repetition import RepetitionGuard


def test_the_prefix_cache_returns_the_right_memory_and_keeps_its_bound():
    torch = pytest.importorskip("torch")
    rng, prompts = random.Random(0), [[]]
    small, endless = PrefixCache(4000), PrefixCache(10**9)

    def memory(tokens):
        return torch.tensor(tokens).cumsum(0)[:, None]

    for _ in range(200):
        tokens = rng.choice(prompts)[: rng.randint(0, 150)] + rng.choices(range(1, 4), k=rng.randint(1, 70))
        assert sum(map(len, endless.find(tokens))) == max(common_length(tokens, earlier) for earlier in prompts)
        for cache in (small, endless):
            if pieces := cache.find(tokens):
                found = torch.cat(pieces)
                assert found.equal(memory(tokens)[: len(found)])
            cache.store(tokens, memory(tokens))
            assert sum(map(len, cache.find(tokens))) == len(tokens)
        assert small.bytes <= 4000
        prompts.append(tokens)


def test_the_guard_lets_phrases_recur_and_makes_loops_ever_costlier():
    guard, passage = RepetitionGuard(), list(range(30))
    for token in [*passage, *passage[:12]]:
        guard.add(token)
        assert guard.penalties() == {}
    costs = []
    for token in passage[12:29]:
        guard.add(token)
        assert list(guard.penalties()) == [token + 1]
        costs.append(guard.penalties()[token + 1])
    assert costs == sorted(set(costs))
    guard.add(99)
    assert guard.penalties() == {}


@pytest.mark.parametrize("window", [None, 7])
def test_padded_attention_gives_the_outputs_and_memory_of_attending_one_by_one(window):
    torch = pytest.importorskip("torch")
    from salf.models.local.attention import OneByOne, Padded, Span

    rng, draws = random.Random(0), torch.Generator().manual_seed(0)
    for _ in range(40):
        sizes = [(rng.choice([0, 5, 40, 50, 200]), rng.choice([1, 2, 9, 33, 60])) for _ in range(rng.randint(1, 8))]
        pasts = [torch.randn(1, 2, 2, start + length + 3, 8, generator=draws) for start, length in sizes]
        for past, (start, _) in zip(pasts, sizes, strict=True):
            past[..., start:, :] = torch.nan  # as memory that was never written may be
        tokens = sum(length for _, length in sizes)
        query, fresh = torch.randn(1, 6, tokens, 8, generator=draws), torch.randn(2, 2, tokens, 8, generator=draws)
        results = []
        for kind in (OneByOne, Padded):
            spans = [Span([0] * size[1], size[0], past.clone(), 0) for size, past in zip(sizes, pasts, strict=True)]
            attention = kind(spans)
            output = attention.attend(0, window, query, fresh, 0.3)
            attention.finish()
            results.append([output, *(span.memory[..., : span.end, :] for span in spans)])
        torch.testing.assert_close(*results)
