"""ARG-D (Hu et al. 2024): a student that imitates a trained ARG from the news alone, and so needs no model to predict.

The student starts from the trained teacher's news encoder and head, and the teacher is read with dropout off. The
authors' code copies those weights before it loads the teacher's, and leaves dropout on.
"""

from collections.abc import Sequence
from functools import cache

import torch
from torch import nn

from salf.programs.baselines.arg import Arg
from salf.programs.baselines.encoder import Encoder
from salf.programs.baselines.loop import Example, Network, Trained, fit, in_batches
from salf.programs.baselines.parts import Pool, cross_entropy, head
from salf.programs.baselines.settings import BaselineSettings


class Student(Network):
    def __init__(self, teacher: Trained[Arg], train: Sequence[Example]) -> None:
        super().__init__()
        arg, frozen = teacher.network, teacher.network.news_encoder.frozen
        self.identity = ("ARG-D", teacher.key)
        self.tokens, self.imitation_weight = arg.settings.text_tokens, arg.recipe.imitation_weight
        self.encoder = Encoder(frozen).requires_grad_(False)
        self.encoder.load_state_dict(arg.news_encoder.state_dict())
        self.block = nn.TransformerEncoderLayer(
            frozen.width, 4, 4 * frozen.width, dropout=0.0, activation="gelu", batch_first=True, norm_first=True
        )
        self.pool = Pool(frozen.width)
        self.head = head(frozen.width)
        self.head.load_state_dict(arg.head.state_dict())
        self.to(frozen.device)
        # Put off until the first step: with cached weights there is none.
        self._targets = cache(lambda: dict(zip(train, in_batches(arg.aggregate, train), strict=True)))

    def imitate(self, batch: Sequence[Example]) -> torch.Tensor:
        self.encoder.eval()
        return self.pool(self.block(self.encoder([example.text for example in batch], self.tokens).vectors))

    def forward(self, batch: Sequence[Example]) -> torch.Tensor:
        return self.head(self.imitate(batch))

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        imitation, targets = self.imitate(batch), torch.stack([self._targets()[example] for example in batch])
        loss = cross_entropy(self.head(imitation), [example.is_fake for example in batch])
        return loss + self.imitation_weight * nn.functional.mse_loss(imitation, targets)


def distil(
    teacher: Trained[Arg], train: Sequence[Example], val: Sequence[Example], seed: int, settings: BaselineSettings
) -> Trained[Student]:
    versions, rate = [[example] for example in train], teacher.network.recipe.student_rate
    return fit(lambda: Student(teacher, train), versions, val, rate=rate, seed=seed, settings=settings)
