"""Prompts in MLflow's registry: one version for each distinct text."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

from mlflow.prompt.constants import PROMPT_EXPERIMENT_IDS_TAG_KEY
from mlflow.utils.validation import MAX_MODEL_REGISTRY_TAG_VALUE_LENGTH

from salf.experiments.tracking.plan import Prompt

WINNER_ALIAS = "winner"

Versions = dict[str, Any]
"""MLflow's version of each text."""

_MESSAGE_CHARACTERS = 5000


def sync_prompt(client: Any, prompt: Prompt, experiment: str) -> Versions:
    if client.get_prompt(prompt.name) is None:
        # The UI lists under an experiment only the prompts that carry this tag.
        client.create_prompt(prompt.name, tags={PROMPT_EXPERIMENT_IDS_TAG_KEY: f",{experiment},"})
    stored = {version.tags.get("sha256"): version for version in all_pages(client.search_prompt_versions, prompt.name)}
    versions: Versions = {}
    for wanted in prompt.versions:
        # A very long text is cut when stored, so it is recognised by its digest.
        digest = sha256(wanted.text.encode()).hexdigest()
        tags = {name: _fitted(value) for name, value in wanted.tags.items() if value} | {"sha256": digest}
        if wanted.parent in versions:
            tags["parent"] = str(versions[wanted.parent].version)
        version = stored.get(digest) or client.create_prompt_version(
            prompt.name, _fitted(wanted.text), description=wanted.message[:_MESSAGE_CHARACTERS], tags=tags
        )
        for name, value in tags.items():
            if version.tags.get(name) != value:
                client.set_prompt_version_tag(prompt.name, version.version, name, value)
        versions[wanted.text] = version
    if prompt.winner is not None:
        client.set_prompt_alias(prompt.name, WINNER_ALIAS, versions[prompt.winner].version)
    return versions


def all_pages(search: Callable[..., Any], *arguments: Any) -> list[Any]:
    page = search(*arguments)
    found = list(page)
    while page.token:
        page = search(*arguments, page_token=page.token)
        found += page
    return found


def _fitted(text: str) -> str:
    return text[:MAX_MODEL_REGISTRY_TAG_VALUE_LENGTH]
