"""How the neural baselines train: the caps that a user may set, and what follows from the language."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt


class BaselineSettings(BaseModel):
    """The defaults are the authors'; lower them to fit a small machine. The floors ignore all of them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text_tokens: int = Field(default=170, ge=4, le=512)
    """Tokens of an item that the encoder reads."""
    epochs: PositiveInt = 50
    patience: PositiveInt = 5
    """Epochs without a better validation macro-F1 after which training stops."""
    batch_size: int | None = Field(default=None, ge=2)
    """By default 64, and less on few items, where an epoch would otherwise be a handful of steps."""
    learning_rate: PositiveFloat | None = None
    """By default the authors' rate for the baseline and the language."""

    tagger: str | None = None
    """ENDEF: a Hugging Face token classifier, or "jieba". By default it follows the language."""
    entity_tokens: int = Field(default=50, ge=10, le=512)
    augmentations: int = Field(default=3, ge=0)
    """ENDEF: fixed augmented copies of each training item. Each epoch draws the item or one of them."""

    rationale_tokens: int = Field(default=170, ge=4, le=512)
    """ARG: tokens of a rationale that the model may write, and that the encoder reads."""
    rationale_read_words: PositiveInt = 200
    """ARG: words of an item that the model is shown."""


class Recipe(NamedTuple):
    """The default models for a language, and the authors' learning rates and loss weights."""

    encoder: str
    tagger: str
    arg_rate: float
    usefulness_weight: float
    judgement_weight: float
    student_rate: float
    imitation_weight: float
    endef_rate: float = 1e-4


ENGLISH = Recipe(
    encoder="google-bert/bert-base-uncased",
    tagger="dslim/bert-base-NER",
    arg_rate=5e-5,
    usefulness_weight=1.5,
    judgement_weight=1.0,
    student_rate=5e-5,
    imitation_weight=1.0,
)
CHINESE = Recipe(
    encoder="google-bert/bert-base-chinese",
    tagger="jieba",
    arg_rate=2e-5,
    usefulness_weight=2.2,
    judgement_weight=1.8,
    student_rate=5e-4,
    imitation_weight=15.0,
)
