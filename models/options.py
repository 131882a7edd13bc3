"""Which models to call, where, and within what budget."""

from typing import Literal, NamedTuple, get_args
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, field_validator

from salf.models.providers import provider_of
from salf.settings import Settings

Role = Literal["detector", "rewriter", "teacher", "similarity"]
ROLES: tuple[Role, ...] = get_args(Role)
DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"


class Endpoint(NamedTuple):
    model: str
    api_base: str | None = None
    api_key_env: str | None = None

    @property
    def is_hosted(self) -> bool:
        return self.model not in ("sim", "none") and not self.model.startswith("local/")

    @property
    def provider(self) -> str:
        """A name without one, such as `qwen3`, is for an OpenAI-compatible server."""
        return provider_of(self.model) or "openai"


class ModelOptions(Settings):
    model: str | None = Field(
        default=None,
        min_length=1,
        description="the detector's model: provider/name, local/<hub id or folder>, sim or none",
    )
    rewriter_model: str | None = Field(default=None, min_length=1, description="the rewriter's model")
    teacher_model: str | None = Field(
        default=None, min_length=1, description="the model that writes prompts and scores similarity"
    )
    api_base: str | None = Field(default=None, description="the URL of an OpenAI-compatible chat server")
    api_key_env: str | None = Field(default=None, description="the environment variable that holds the key")
    rewriter_api_base: str | None = None
    rewriter_api_key_env: str | None = None
    teacher_api_base: str | None = None
    teacher_api_key_env: str | None = None
    max_tokens: int | None = Field(default=None, gt=0, description="cap on tokens requested, cached or not")
    max_cost: float | None = Field(default=None, gt=0, description="cap on US dollars paid")
    prices: dict[str, tuple[NonNegativeFloat, NonNegativeFloat]] = Field(default_factory=dict)
    """By model name: dollars per million input and output tokens, where DSPy's price table lacks or lags them."""
    thinking_tokens: int | None = Field(
        default=None, ge=0, description="extra output tokens per call for a hosted model that thinks before it answers"
    )
    concurrency: int = Field(default=32, ge=1, le=1024, description="calls in flight at once")
    timeout: float = Field(default=90, gt=0, description="seconds to wait for one answer from a server")

    @field_validator("api_base", "rewriter_api_base", "teacher_api_base")
    @classmethod
    def _is_url(cls, url: str | None) -> str | None:
        if url is not None and (urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname):
            raise ValueError("must be a URL that starts with http:// or https://")
        if url is not None:
            _ = urlsplit(url).port  # raises if it is out of range
        return url

    @field_validator("api_key_env", "rewriter_api_key_env", "teacher_api_key_env")
    @classmethod
    def _is_variable_name(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("must be the name of an environment variable, not the key itself")
        return name

    def endpoint(self, role: Role) -> Endpoint:
        """A role uses the detector's model unless it has one, and its server and key only with the same provider."""
        main = Endpoint(self.model or DEFAULT_MODEL, self.api_base, self.api_key_env)
        if role == "detector":
            return main
        if role == "rewriter":
            model, api_base, key = self.rewriter_model, self.rewriter_api_base, self.rewriter_api_key_env
        else:
            model, api_base, key = self.teacher_model, self.teacher_api_base, self.teacher_api_key_env
        own = Endpoint(model or main.model, api_base, key)
        if api_base or not own.is_hosted or not (main.api_base or main.api_key_env):
            return own
        if own.model == main.model or not main.is_hosted or own.provider == main.provider:
            return Endpoint(own.model, main.api_base, key or main.api_key_env)
        return own
