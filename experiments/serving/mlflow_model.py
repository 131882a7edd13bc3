"""Packs a compiled detector as an MLflow model: code, JSON and plain arrays."""

import shutil
import warnings
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement

import salf

_LAYERS = ("data", "metrics", "models", "programs")
# What rewrites news is never served, and no detector needs it.
_LEFT_OUT = shutil.ignore_patterns("__pycache__", "rewriter.py", "strategies.py", "fidelity", "raters.py")


def save_mlflow_model(detector_folder: Path, destination: Path) -> None:
    """`detector_folder` holds the detector's own files. `destination` must be missing or empty."""
    import mlflow
    from mlflow.types import ColSpec, Schema

    inputs = Schema([ColSpec("string", name, required=name == "text") for name in ("text", "id", "title", "headline")])
    # MLflow warns that it has no example to try the model on, but trying it could call a paid model.
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore", category=UserWarning):
        detector = Path(scratch, "detector")
        detector.mkdir()
        for file in detector_files(detector_folder):
            shutil.copyfile(file, detector / file.name)
        mlflow.pyfunc.save_model(
            destination,
            # A copy, since MLflow records the path, and ours may hold the user's name.
            python_model=shutil.copy(Path(__file__).with_name("pyfunc.py"), scratch),
            artifacts={"detector": str(detector)},
            code_paths=[str(_copy_code(Path(scratch)))],
            signature=mlflow.models.ModelSignature(inputs),
            # Given, or MLflow would load the model in another process to infer them.
            pip_requirements=_requirements(),
            # Or MLflow copies in the lock file of whichever project the working directory holds.
            uv_project_path=scratch,
        )


def detector_files(detector_folder: Path) -> list[Path]:
    """Only these, since the folder may hold other things."""
    return sorted([*detector_folder.glob("detector.json"), *detector_folder.glob("screen-*.npz")])


def _copy_code(scratch: Path) -> Path:
    """salf travels inside the model. It is not on PyPI, where a requirement of that name could find anyone's code."""
    package = scratch / "salf"
    package.mkdir()
    for file in Path(salf.__file__).parent.glob("*.py"):
        shutil.copyfile(file, package / file.name)
    for layer in _LAYERS:
        # In a checkout the layers lie beside the package, not inside it.
        spec = find_spec(f"salf.{layer}")
        assert spec is not None and spec.origin is not None
        shutil.copytree(Path(spec.origin).parent, package / layer, ignore=_LEFT_OUT)
    return package


def _requirements() -> list[str]:
    """Ours, and those of the `local` extra if it is installed, at the installed versions."""
    pinned = []
    for requirement in map(Requirement, metadata.requires("salf") or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": "local"}):
            extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            with suppress(metadata.PackageNotFoundError):
                # PyPI has no local versions, such as PyTorch's "+cpu".
                pinned.append(f"{requirement.name}{extras}=={metadata.version(requirement.name).partition('+')[0]}")
    return pinned
