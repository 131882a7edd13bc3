"""The compiled detector as the one logged model of its run."""

from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow.entities import LoggedModelOutput

from salf.experiments.serving.mlflow_model import detector_files, save_mlflow_model
from salf.experiments.tracking.registry import all_pages

MODEL_NAME = "detector"


def sync_model(client: Any, run: Any, detector_folder: Path) -> None:
    files = detector_files(detector_folder)
    if not files:
        return
    # The JSON names the arrays by their content.
    digest = sha256(files[0].read_bytes()).hexdigest()
    run_id, experiment = run.info.run_id, run.info.experiment_id
    logged = all_pages(client.search_logged_models, [experiment], f"source_run_id = '{run_id}'")
    ours = [model for model in logged if "sha256" in model.tags]
    model = next((model for model in ours if model.tags["sha256"] == digest), None)
    model = model or client.create_logged_model(experiment, MODEL_NAME, run_id, tags={"sha256": digest})
    if model.status != "READY":
        with TemporaryDirectory() as scratch:
            save_mlflow_model(detector_folder, Path(scratch))
            client.log_model_artifacts(model.model_id, scratch)
        client.finalize_logged_model(model.model_id, "READY")
    if model.model_id not in [output.model_id for output in client.get_run(run_id).outputs.model_outputs]:
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    # A run that went on under a higher cap has left an earlier detector behind.
    for earlier in ours:
        if earlier.model_id != model.model_id:
            client.delete_logged_model(earlier.model_id)
