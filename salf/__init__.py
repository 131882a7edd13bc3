"""Compile labelled news into a fake-news detector that survives rewording."""

import os
from importlib import import_module
from typing import Any

# The libraries read these when imported; without them they phone home or download price tables.
for _name, _value in {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}.items():
    os.environ.setdefault(_name, _value)

__version__ = "0.1.0"

_HOMES = {
    "AdversarialTeleprompter": "salf.optimizers.adversarial",
    "ArticleFirstAdapter": "salf.models.adapter",
    "BudgetReached": "salf.errors",
    "Cascade": "salf.programs.cascade",
    "CompileConfig": "salf.experiments.compiling.config",
    "DebateDetector": "salf.programs.debate",
    "DirectDetector": "salf.programs.direct",
    "InputError": "salf.errors",
    "Item": "salf.data.items",
    "ModelError": "salf.errors",
    "Rewriter": "salf.programs.rewriter",
    "SalfError": "salf.errors",
    "compile_detector": "salf.experiments.compiling.run",
    "language_model": "salf.models.roles",
    "load": "salf.programs.loading",
    "read_items": "salf.data.reading",
    "save": "salf.programs.storage",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'salf' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
