"""A detector as an MLflow model. MLflow stores this file as the model's code, and runs it to load the model."""

import os
from typing import Any

import mlflow
import pandas

_OPTIONS = ("model", "api_base", "api_key_env", "max_tokens", "max_cost", "thinking_tokens", "concurrency", "timeout")


class ServedDetector(mlflow.pyfunc.PythonModel):
    """Takes a `text` column, and optionally `id` and a headline. Returns the rows of `salf detect --json`.

    The model and its endpoint are chosen where it is served: SALF_MODEL, SALF_API_BASE and so on, as for the flags.
    """

    def load_context(self, context: Any) -> None:
        from salf.programs.loading import load

        options = {name: value for name in _OPTIONS if (value := os.environ.get(f"SALF_{name.upper()}"))}
        self._detector = load(context.artifacts["detector"], **options)

    def predict(self, context: Any, model_input: pandas.DataFrame, params: Any = None) -> Any:
        from salf.data.reading import text_of_row
        from salf.programs.verdicts import judge_all, verdict_row

        # MLflow turns {"text": [...]}, given in Python, into one row that holds the list.
        model_input = model_input.explode(list(model_input.columns))
        texts = [text_of_row(row) for row in model_input.to_dict("records")]
        ids = model_input["id"].fillna("") if "id" in model_input else range(1, len(texts) + 1)
        verdicts = judge_all(self._detector, texts)
        return [verdict_row(str(item_id), verdict) for item_id, verdict in zip(ids, verdicts, strict=True)]


mlflow.models.set_model(ServedDetector())
