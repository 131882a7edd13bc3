"""What a user can say about a study, by flag or in a run file."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from salf.data.columns import column_name
from salf.data.items import Label
from salf.data.options import ReadOptions
from salf.experiments.config import RunConfig
from salf.models.options import Endpoint, Role
from salf.settings import Settings
from salf.text import DEFAULT_READ_WORDS

Mode = Literal["single", "batch", "together", "text-first", "image-first"]


class PacketOptions(Settings):
    fakes: int = Field(default=9, gt=0, description="fake items in each packet")
    reals: int = Field(default=9, ge=0, description="real items in each packet")
    reads: int = Field(default=3, gt=0, le=1000, description="how many raters read each fake")
    raters: int | None = Field(
        default=None, gt=0, le=100_000, description="number of raters (default: as many as needed)"
    )
    uneven: bool = Field(default=False, description="let fakes be read unequally often, so that any numbers work out")


class ImageOptions(Settings):
    data: str
    image_folder: str | None = Field(
        default=None, description="folder that image paths start from (default: the items')"
    )

    def images_under(self) -> Path:
        return Path(self.image_folder) if self.image_folder else Path(self.data).expanduser().parent


class AssignOptions(PacketOptions, ImageOptions, ReadOptions):
    out: Path = Field(description="the folder for the study")
    seed: int = Field(default=0, ge=0, lt=2**31, description="seed of the assignment")


class RatingOptions(Settings):
    ratings: list[str] = Field(default=[])
    names: list[str] = Field(default=[], description="a name for each file of ratings, in order, as a source")
    item_column: str | None = Field(default=None, description="ratings' column that holds the item's id")
    rater_column: str | None = Field(default=None, description="ratings' column that says who rated")
    verdict_column: str | None = Field(default=None, description="ratings' column that holds the verdict")
    source_column: str | None = Field(default=None, description="ratings' column that groups raters into sources")
    fake_verdict: str | None = Field(default=None, description="verdicts that mean fake, such as 0,1,2")
    real_verdict: str | None = Field(default=None, description="verdicts that mean real, such as 3,4,5")


class AnalysisOptions(Settings):
    by: list[str] = Field(default=[], description="more columns to break accuracy down by; rater works too")
    positive: Label = Field(default="fake", description="the positive class for precision, recall and error rates")
    topic_column: str = Field(default="topic", description="items' column that holds the topic")
    topics: int | None = Field(
        default=None, ge=2, le=50, description="find this many topics, even if there is a column"
    )
    strategy_column: str = Field(default="strategy", description="items' column that lists how a fake was made")

    @field_validator("by")
    @classmethod
    def _as_columns(cls, names: list[str]) -> list[str]:
        return [column_name(name) for listed in names for name in listed.split(",") if name.strip()]

    @field_validator("topic_column", "strategy_column")
    @classmethod
    def _as_column(cls, name: str) -> str:
        return column_name(name)


class StudyConfig(RunConfig, AnalysisOptions):
    data: str

    @property
    def needs_default_model(self) -> bool:
        """Whether the run would call the default model if given no other. Compiled detectors bring their own."""
        return False

    def endpoint(self, role: Role) -> Endpoint:
        # Statistics alone must not need the default model, or PyTorch to run it.
        if self.model or self.needs_default_model:
            return super().endpoint(role)
        return self.model_copy(update={"model": "none"}).endpoint(role)


class AnalyzeConfig(StudyConfig, RatingOptions):
    FILES: ClassVar[tuple[str, ...]] = ("data", "item_files", "ratings")

    item_files: list[str] = Field(default=[], description="further files of items")
    tag_strategies: bool = Field(default=False, description="have the teacher model guess each fake's strategies")

    @property
    def needs_default_model(self) -> bool:
        return self.tag_strategies and not self.teacher_model


class JudgeConfig(AnalyzeConfig, PacketOptions, ImageOptions):
    FILES: ClassVar[tuple[str, ...]] = (*AnalyzeConfig.FILES, "detectors", "image_folder")

    ratings: list[str] = Field(default=[], description="other ratings to set beside the models'")
    modes: list[Mode] = Field(
        default=[], description="single, batch, or for images together, text-first, image-first (default: single)"
    )
    detectors: list[str] = Field(default=[], description="folders of compiled detectors, to rate as well")
    temperatures: list[Annotated[float, Field(ge=0, le=2)]] = Field(
        default=[0.1, 0.3, 0.5], min_length=1, description="one vote at each (default: 0.1 0.3 0.5)"
    )
    explanation_tokens: int = Field(default=80, ge=0, le=2000, description="longest explanation")
    read_words: int = Field(default=DEFAULT_READ_WORDS, gt=0, description="words of each story that the model reads")
    max_items: int | None = Field(default=None, gt=0, description="judge only so many items, drawn at random")
    max_packets: int | None = Field(default=None, gt=0, description="judge only the items of so many packets")

    @field_validator("modes", "temperatures", mode="before")
    @classmethod
    def _split_at_commas(cls, values: object) -> object:
        parts = values if isinstance(values, list) else [values]
        return [part.strip() for listed in parts for part in str(listed).split(",")]

    @property
    def model_modes(self) -> list[Mode]:
        return list(dict.fromkeys(self.modes)) or ([] if self.detectors else ["single"])

    @property
    def needs_default_model(self) -> bool:
        return super().needs_default_model or bool(self.model_modes)


class RouteConfig(StudyConfig):
    FILES: ClassVar[tuple[str, ...]] = ("data", "test", "detectors")

    detectors: list[str] = Field(min_length=2, description="folders of the compiled detectors to choose between")
    test: str | None = Field(default=None, description="test items (default: 40 in 100 of the data, held out)")
    min_topic_items: int = Field(default=30, gt=0, description="a topic with fewer items gets the best single detector")
