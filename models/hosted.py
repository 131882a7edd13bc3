"""A model behind an API, through DSPy and LiteLLM."""

import os
import re
import threading
import time
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import dspy
import requests
from dspy.lm15 import Message, Request, Response, Usage
from dspy.utils import exceptions as failures

from salf.errors import InputError, ModelError, Unanswered
from salf.models.options import Endpoint, ModelOptions
from salf.models.providers import allow_unpriced_calls, catalogue_entry, provider_of

OWN_EXTENSIONS = ("choices", "reply")
OUTAGE_SECONDS = 8
RATE_LIMIT_SECONDS = 600
MAX_ATTEMPTS = 20
_FEWEST_RETRIES = 5
_THINKING_TOKENS = 4096
_MOST_IMAGE_TOKENS = 50_000  # gpt-4o-mini bills up to 48,169 for one image
_OPTIONAL_SETTINGS = ("logprobs", "temperature", "seed")
_FILTERED = re.compile(
    r"content[ _](filter|policy|management|exists risk)|inappropriate content|usage polic|invalid_prompt|moderation",
    re.I,
)
_TOO_LONG = re.compile(r"context (length|window|size)|(prompt|input|entity)( is)? too (long|large)", re.I)
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")


class Passing(Exception):
    """A failure that is worth another try, after `wait` seconds."""

    def __init__(self, wait: float, maybe_billed: bool) -> None:
        self.wait, self.maybe_billed = wait, maybe_billed


class HostedEngine:
    """Makes one attempt per `attempt` call, and decides what a failure means."""

    def __init__(
        self,
        lm: dspy.BaseLM,
        thinking_tokens: int | None = None,
        *,
        cache: bool = False,
        direct: dspy.BaseLM | None = None,
    ) -> None:
        """`direct` is `lm` bound to DSPy's own client, which serves until it meets a request that it cannot send."""
        self._lm, self._cache, self._direct = lm, cache, direct
        self.thinking_tokens = _THINKING_TOKENS * lm.supports_reasoning if thinking_tokens is None else thinking_tokens
        self._rejected: set[str] = set()
        self._accepted: set[str] = set()
        self._failing_since: float | None = None
        self._limited_since: float | None = None
        self._was_alive = False
        self._probing, self._probed_at = threading.Lock(), float("-inf")

    @classmethod
    def connect(cls, endpoint: Endpoint, options: ModelOptions) -> HostedEngine:
        name, settings = endpoint.model, dict[str, Any](timeout=options.timeout)
        if endpoint.api_key_env:
            if not os.environ.get(endpoint.api_key_env):
                raise InputError(f"{endpoint.api_key_env} is not set; it should hold the key for {name}")
            settings["api_key"] = os.environ[endpoint.api_key_env].strip()
        if endpoint.api_base:
            name = name if provider_of(name) else f"openai/{name}"
            settings["api_base"] = endpoint.api_base
            if name.startswith("openai/"):
                # Servers on one's own machine want no key, but the client insists on one.
                settings.setdefault("api_key", os.environ.get("OPENAI_API_KEY", "").strip() or "unset")
        elif not provider_of(name):
            raise InputError(
                f"unknown model {name!r}: use provider/name (such as openai/gpt-4o-mini), local/<hub id or folder>, "
                "sim or none, or give --api-base"
            )
        allow_unpriced_calls()
        new_lm = partial(dspy.LM, name, model_type="chat", cache=False, num_retries=0, **settings)
        # Left to choose a client, DSPy builds every request twice.
        direct = new_lm(engine="lm15") if name.startswith("openai/") else None
        return cls(new_lm(), options.thinking_tokens, direct=direct)

    @property
    def continues_replies(self) -> bool:
        """Most servers would start a new reply."""
        return False

    @property
    def sees_images(self) -> bool:
        """A model that the price table does not know is given the benefit of the doubt."""
        info = catalogue_entry(self._lm.model)
        return bool(info.get("supports_vision", not info))

    def count_tokens(self, request: Request) -> int:
        """An upper bound that needs no tokenizer: a token is at least a byte."""
        parts = [part for message in request.messages for part in message.parts]
        sizes = [len(part.text.encode()) if part.type == "text" else _MOST_IMAGE_TOKENS for part in parts]
        return sum(sizes) + len(str(request.system or "").encode()) + 32 * (len(parts) + 2)

    def attempt(self, request: Request, number: int, rollout_id: Any = None) -> Response:
        """Raises Passing to be tried again, Unanswered for this request alone, and ModelError to end the run."""
        sent = self._for_the_wire(request)
        if not self._was_alive:
            self._require_alive()
        try:
            with dspy.context(disable_history=True, salf_unpriced=True):
                response = self._send(sent, rollout_id)
        except failures.LMError as error:
            if isinstance(error, failures.ContextWindowExceededError) or (
                error.status in (400, 413) and _TOO_LONG.search(str(error))
            ):
                raise Unanswered("too_long") from None
            if _FILTERED.search(f"{error} {error.provider_code}"):
                return Response(None, request.model, Message.assistant(""), "content_filter", Usage())
            raise self._meaning(error, sent, number) from None
        if response.finish_reason == "error":
            raise self._meaning(failures.LMServerError("the server broke off its answer"), sent, number)
        self._failing_since = self._limited_since = None
        self._accepted.update(_settings_in(sent))
        return response

    def _send(self, request: Request, rollout_id: Any) -> Response:
        if direct := self._direct:
            try:
                return direct(request)
            except failures.LMUnsupportedFeatureError:
                self._direct = None
        return self._lm(request, cache=self._cache and None, rollout_id=rollout_id)

    def _for_the_wire(self, request: Request) -> Request:
        config = request.config
        extensions = {key: value for key, value in (config.extensions or {}).items() if key not in OWN_EXTENSIONS}
        changes: dict[str, Any] = dict.fromkeys(self._rejected - self._accepted)
        if config.max_tokens:
            changes["max_tokens"] = config.max_tokens + self.thinking_tokens
        return replace(request, model=self._lm.model, config=replace(config, extensions=extensions or None, **changes))

    def _meaning(self, error: failures.LMError, sent: Request, number: int) -> Exception:
        if (
            isinstance(error, failures.LMInvalidRequestError | failures.LMUnsupportedFeatureError)
            or error.status == 403
        ):
            # A setting that this server has taken before is not what it objects to now.
            present = [name for name in _settings_in(sent) if name not in self._accepted]
            if named := [name for name in present if name in str(error).lower()]:
                self._rejected.update(named)
                return Passing(0, maybe_billed=False)
            if error.status in (400, 422) and (present or number == 0):
                # Some servers do not say what they object to. Rule out a stray error, then drop one setting a try.
                self._rejected.update(present[:1] if number else ())
                return Passing(0, maybe_billed=False)
        if (wait := self._wait_after(error, number)) is not None:
            unreached = re.search(r"refused|resolve|not known", str(error), re.I)
            return Passing(wait, maybe_billed=error.status is None and not unreached)
        return ModelError(f"{self._lm.model}: {self._describe(error)}")

    def _wait_after(self, error: failures.LMError, number: int) -> float | None:
        """Seconds until the next try; None to give up. Any call's success starts the clocks afresh."""
        now = time.monotonic()
        if isinstance(error, failures.LMRateLimitError):
            self._failing_since, self._limited_since = None, self._limited_since or now
            wait = error.retry_after if error.retry_after is not None else min(0.5 * 2**number, 30)
            patient = now - self._limited_since + wait < RATE_LIMIT_SECONDS
            return float(wait) if patient or (number < _FEWEST_RETRIES and wait < RATE_LIMIT_SECONDS) else None
        # A body cut short surfaces as a provider error without a status of its own.
        if not failures.is_retryable_lm_error(error) and (
            type(error) is not failures.LMProviderError or _is_4xx(error)
        ):
            return None
        self._failing_since = self._failing_since or now
        if isinstance(error, failures.LMTimeoutError) and error.status is None:
            self._require_alive()
        wait = min(error.retry_after or 0.1 * 2**number, 2)
        patient = now - self._failing_since + wait < OUTAGE_SECONDS and number < MAX_ATTEMPTS
        return float(wait) if patient or number < _FEWEST_RETRIES else None

    def _require_alive(self) -> None:
        """Calls that arrive during a probe share its result."""
        arrived = time.monotonic()
        with self._probing:
            if self._probed_at < arrived:
                self._was_alive, self._probed_at = self._probe(), time.monotonic()
        if not self._was_alive:
            raise ModelError(f"{self._lm.model}: the server does not answer")

    def _probe(self) -> bool:
        """Tell a frozen server from a slow model, which would take a whole time-out each: any reply at all will do."""
        if not (base := self._lm.kwargs.get("api_base")):
            return True
        for _ in range(2):
            try:
                requests.get(f"{base.rstrip('/')}/models", timeout=OUTAGE_SECONDS * 0.75, allow_redirects=False)
            except requests.Timeout:
                continue
            except requests.RequestException:
                pass  # the call itself will fail too, and say why
            return True
        return False

    def _describe(self, error: failures.LMError) -> str:
        """One line without secrets: servers quote the key that they refused."""
        message = error.message or type(error).__name__
        url = urlsplit(self._lm.kwargs.get("api_base") or "")
        secrets = [value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) > 7]
        for secret in filter(None, [*secrets, self._lm.kwargs.get("api_key"), url.password, url.query]):
            for piece in sorted([secret, *(line for line in secret.split() if len(line) > 3)], key=len, reverse=True):
                message = message.replace(piece, "***")
        causes = {
            "auth": "the key was refused",
            "transport": "the server cannot be reached",
            "timeout": "the server does not answer",
            "not_configured": "no key is set",
        }
        cause = causes.get(error.code, f"the call failed (HTTP {error.status})" if error.status else "the call failed")
        return f"{cause}: {message.strip().splitlines()[0][:300]}"


def _settings_in(request: Request) -> list[str]:
    return [name for name in _OPTIONAL_SETTINGS if getattr(request.config, name) is not None]


def _is_4xx(error: failures.LMError) -> bool:
    return 400 <= (error.status or 0) < 500
