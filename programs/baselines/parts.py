"""Layers that the neural baselines have in common."""

import torch
from torch import nn

HIDDEN = 384
DROPOUT = 0.2


class Pool(nn.Module):
    """A weighted sum over positions, with learned weights."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)

    def forward(self, vectors: torch.Tensor, present: torch.Tensor | None = None) -> torch.Tensor:
        scores = self.score(vectors)
        if present is not None:
            scores = scores.masked_fill(~present[..., None], -torch.inf)
        return (scores.softmax(dim=1) * vectors).sum(dim=1)


def head(width: int) -> nn.Module:
    """From one vector per item to one logit per item."""
    return nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(HIDDEN, 1), nn.Flatten(0))


def cross_entropy(logits: torch.Tensor, truth: list[bool]) -> torch.Tensor:
    return nn.functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(truth))
