"""ARG (Hu et al. 2024): a small network reads the news and a model's two rationales, and learns which to trust."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import torch
from torch import nn

from salf.data.items import Item
from salf.errors import ModelError
from salf.programs.baselines.encoder import Encoded, Encoder, FrozenLayers
from salf.programs.baselines.loop import Example, Network, Trained, fit
from salf.programs.baselines.parts import DROPOUT, HIDDEN, Pool, cross_entropy, head
from salf.programs.baselines.rationales import ANGLES, Verdict, ask_rationales, ask_verdicts
from salf.programs.baselines.settings import BaselineSettings, Recipe

_VERDICTS = get_args(Verdict)
_GATE_HIDDEN = 64


class CrossAttention(nn.Module):
    """What the queries find in the keys, averaged over all query positions, padding included."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, num_heads=1, dropout=0.1, batch_first=True)

    def forward(self, queries: Encoded, keys: Encoded) -> torch.Tensor:
        found, _ = self.attention(
            queries.vectors, keys.vectors, keys.vectors, key_padding_mask=~keys.present, need_weights=False
        )
        return found.mean(dim=1)


class Advisor(nn.Module):
    """All that ARG has once for each angle."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read_news = CrossAttention(width)
        self.read_rationale = CrossAttention(width)
        self.judgement = nn.Sequential(Pool(width), *_two_layers(width, len(_VERDICTS)))
        self.usefulness = nn.Sequential(*_two_layers(width, 1), nn.Flatten(0))
        self.gate = nn.Sequential(
            *_normed_layer(width, HIDDEN),
            *_normed_layer(HIDDEN, _GATE_HIDDEN),
            nn.Linear(_GATE_HIDDEN, 1),
            nn.Sigmoid(),
        )

    def forward(self, news: Encoded, rationale: Encoded) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The gated advice, the logits of the model's verdict, and the logit of that verdict's being right."""
        merit = self.read_rationale(news, rationale)
        advice = self.gate(merit) * self.read_news(rationale, news)
        return advice, self.judgement(rationale.vectors), self.usefulness(merit)


class Arg(Network):
    def __init__(self, frozen: FrozenLayers, recipe: Recipe, settings: BaselineSettings) -> None:
        super().__init__()
        self.identity = ("ARG", frozen.fingerprint, settings.text_tokens, settings.rationale_tokens, recipe)
        self.recipe, self.settings = recipe, settings
        self.news_encoder = Encoder(frozen)
        self.rationale_encoder = Encoder(frozen)
        self.advisors = nn.ModuleList(Advisor(frozen.width) for _ in ANGLES)
        self.news_pool = Pool(frozen.width)
        self.aggregator = Pool(frozen.width)
        self.head = head(frozen.width)
        self.to(frozen.device)

    def aggregate(self, batch: Sequence[Example]) -> torch.Tensor:
        """The vector that the verdict is read from, and that ARG-D imitates."""
        return self._consult(batch)[0]

    def forward(self, batch: Sequence[Example]) -> torch.Tensor:
        return self.head(self.aggregate(batch))

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        aggregate, guesses = self._consult(batch)
        loss = cross_entropy(self.head(aggregate), [example.is_fake for example in batch])
        labels = ["fake" if example.is_fake else "real" for example in batch]
        for angle, (judgement, usefulness) in enumerate(guesses):
            verdicts = [example.verdicts[angle] for example in batch]
            given = torch.tensor([_VERDICTS.index(verdict) for verdict in verdicts], device=judgement.device)
            right = [verdict == label for verdict, label in zip(verdicts, labels, strict=True)]
            loss += self.recipe.judgement_weight * nn.functional.cross_entropy(judgement, given) / len(ANGLES)
            loss += self.recipe.usefulness_weight * cross_entropy(usefulness, right) / len(ANGLES)
        return loss

    def _consult(self, batch: Sequence[Example]) -> tuple[torch.Tensor, list[list[torch.Tensor]]]:
        news = self.news_encoder([example.text for example in batch], self.settings.text_tokens)
        vectors, guesses = [self.news_pool(*news)], []
        for angle, advisor in enumerate(self.advisors):
            texts = [example.rationales[angle] for example in batch]
            advice, *guess = advisor(news, self.rationale_encoder(texts, self.settings.rationale_tokens))
            vectors.append(advice)
            guesses.append(guess)
        return self.aggregator(torch.stack(vectors, dim=1)), guesses


def advised(
    train: Sequence[Item], val: Sequence[Item], settings: BaselineSettings
) -> tuple[list[Example], list[Example]]:
    """The items with the active model's rationales, and for `train` with their verdicts too."""
    items = [*train, *val]
    examples = [
        example._replace(is_fake=item.is_fake)
        for example, item in zip(_with_rationales([item.text for item in items], settings), items, strict=True)
    ]
    taught, held_out = examples[: len(train)], examples[len(train) :]
    rationales = [rationale for example in taught for rationale in example.rationales]
    if not any(rationales):
        raise ModelError("the model gave no usable rationale, so ARG cannot be trained: choose another with --model")
    verdict_of = ask_verdicts(rationales)
    return [e._replace(verdicts=tuple(verdict_of[rationale] for rationale in e.rationales)) for e in taught], held_out


def train_arg(
    train: Sequence[Example],
    val: Sequence[Example],
    frozen: FrozenLayers,
    recipe: Recipe,
    seed: int,
    settings: BaselineSettings,
) -> Trained[Arg]:
    versions = [[example] for example in train]
    trained = fit(
        lambda: Arg(frozen, recipe, settings), versions, val, rate=recipe.arg_rate, seed=seed, settings=settings
    )
    return replace(trained, prepare=lambda texts: _with_rationales(texts, settings))


def _with_rationales(texts: Sequence[str], settings: BaselineSettings) -> list[Example]:
    return [Example(text, rationales=pair) for text, pair in zip(texts, ask_rationales(texts, settings), strict=True)]


def _two_layers(width: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs)]


def _normed_layer(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(DROPOUT)]
