import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["salf", "data", "models", "metrics", "programs", "optimizers", "experiments", "cli"]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for parts in (name.split(".") for name in names):
            if parts[0] == "salf" and len(parts) > 1 and parts[1] in LAYERS:
                yield parts[1]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    files = [path for path in (ROOT / layer).rglob("*.py") if path.name != "__main__.py"]
    assert files
    later = set(LAYERS[LAYERS.index(layer) + 1 :])
    assert {(path.name, name) for path in files for name in imported_layers(path) if name in later} == set()


def test_the_wheel_lists_every_package_but_the_benchmarks():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [path.parent.relative_to(ROOT) for layer in LAYERS[1:] for path in (ROOT / layer).rglob("__init__.py")]
    found = {".".join(("salf", *folder.parts)) for folder in folders if "benchmarks" not in folder.parts}
    assert set(listed) == {"salf", *found}


@pytest.mark.parametrize("command", ["", "compile", "detect", "evaluate", "compare", "stress", "study", "ui"])
def test_help_loads_no_heavy_library(command):
    words = [sys.executable, "-X", "importtime", "-m", "salf", *command.split(), "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True, cwd=ROOT / "tests")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "usage: salf" in done.stdout
    assert "argparse" in loaded
    assert not loaded & {"dspy", "numpy", "torch", "mlflow", "sklearn", "datasets", "litellm", "pandas"}
