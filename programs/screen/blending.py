"""From out-of-fold scores to calibrated log-odds, and a threshold."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from salf.metrics.calibration import logit, sigmoid
from salf.metrics.classification import macro_f1
from salf.programs.screen.material import Material
from salf.programs.screen.ngrams import Floats

_LEAST_SLOPE = 0.01


class Blend(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    wording: float
    meaning: float = 0.0
    intercept: float

    @classmethod
    def fit(cls, material: Material, **scores: Floats) -> Blend:
        """Logistic regression. An opinion that is wrong more often than not is left out, never read in reverse."""
        from sklearn.linear_model import LogisticRegression

        while scores:
            columns = np.column_stack(list(scores.values()))
            mean, spread = columns.mean(axis=0), np.maximum(columns.std(axis=0), 1e-3)
            # The penalty keeps a few separable items from yielding certainty; among hundreds it hardly matters.
            fitted = LogisticRegression(alpha=1 / 3).fit((columns - mean) / spread, material.is_fake, material.weights)
            slopes = fitted.coef_[0] / spread
            if slopes.min() > 0:
                named = {"wording": 0.0} | dict(zip(scores, slopes.tolist(), strict=True))
                return cls(**named, intercept=fitted.intercept_.item() - float(slopes @ mean))
            del scores[list(scores)[slopes.argmin()]]
        prior = np.average(material.is_fake, weights=material.weights)
        return cls(wording=_LEAST_SLOPE, intercept=float(logit(prior)))

    def logits(self, wording: Floats, meaning: Floats | float = 0.0) -> Floats:
        return self.wording * wording + self.meaning * meaning + self.intercept


def log_loss(logits: Floats, material: Material) -> float:
    return float(np.average(np.logaddexp(0, np.where(material.is_fake, -logits, logits)), weights=material.weights))


def threshold_for(logits: Floats, weights: Floats) -> float:
    """The cut on p that maximizes the macro-F1 which these calibrated log-odds predict.

    Counting the labels instead would put the cut wherever a few items near it happened to fall.
    """
    order = np.argsort(logits, kind="stable")
    p, weights = sigmoid(logits[order]), weights[order]
    missed, cleared = np.cumsum(weights * p), np.cumsum(weights * (1 - p))
    quality = macro_f1(np.column_stack([missed[-1] - missed, missed, cleared, cleared[-1] - cleared])[:-1])
    # Across a gap between the classes every cut is as good, so even odds are kept if they lie in it.
    best = int(np.argmax(quality))
    return 0.5 if p[best] < 0.5 < p[best + 1] else float(p[best] + p[best + 1]) / 2
