import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import salf
from salf.experiments.serving.mlflow_model import save_mlflow_model
from salf.programs.verdicts import judge_all, verdict_row
from support.detectors import save_cascade
from support.news import make_items
from support.servers import serving


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = save_cascade(tmp_path_factory.mktemp("run"), "openai/gpt-4o-mini")
    (folder / "detector" / "notes.txt").write_text("private")
    (folder / "uv.lock").write_text("private")
    (folder / "pyproject.toml").write_text("private")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        save_mlflow_model(folder / "detector", folder / "model")
    return folder


def test_the_model_holds_no_pickle_no_rewriter_and_asks_pypi_for_no_salf(packed):
    files = [path for path in (packed / "model").rglob("*") if path.is_file()]
    assert not [path for path in files if path.suffix in (".pkl", ".pyc") or path.read_bytes() == b"private"]
    assert not [path for path in files if b"class Rewriter" in path.read_bytes() or "optimizers" in path.parts]
    assert str(Path(salf.__file__).parents[1]) not in (packed / "model" / "MLmodel").read_text()
    requirements = (packed / "model" / "requirements.txt").read_text().splitlines()
    assert any(line.startswith("dspy") for line in requirements)
    assert all("==" in line and not line.startswith("salf") for line in requirements)


def test_the_packed_code_needs_no_installed_salf(packed):
    script = (
        "import sys; sys.meta_path[:] = [finder for finder in sys.meta_path if 'editable' not in finder.__module__];"
        "import salf.programs.loading as loading; print(loading.__file__);"
        "print(loading.load('../artifacts/detector', model='sim')(text='The council met.').status)"
    )
    code = packed / "model" / "code"
    printed = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=code, text=True)
    assert printed.splitlines() == [str(code / "salf" / "programs" / "loading.py"), "ok"]


@pytest.mark.filterwarnings("ignore:this detector was compiled on")
def test_mlflow_serves_the_rows_of_detect_on_the_model_that_the_environment_names(packed, tmp_path):
    texts = [*(item.text for item in make_items(20, seed=1)), "市议会周一批准了预算。", ""]
    verdicts = judge_all(salf.load(packed, model="sim"), texts)
    rows = json.loads(json.dumps([verdict_row(str(n), verdict) for n, verdict in enumerate(verdicts, 1)]))
    assert {row["stage"] for row in rows} == {"screen", "model", None}
    command = ["mlflow", "models", "serve", "-m", packed / "model", "--env-manager", "local"]
    with serving(*command, cwd=tmp_path, env={"SALF_MODEL": "sim"}) as url:
        client = httpx.Client(base_url=url, trust_env=False, timeout=60)
        assert client.post("/invocations", json={"inputs": {"text": texts}}).json() == {"predictions": rows}
        named = client.post("/invocations", json={"dataframe_records": [{"id": "a", "text": texts[0]}]})
        assert named.json() == {"predictions": [rows[0] | {"id": "a"}]}
        titled = [{"title": texts[1], "text": texts[0]}, {"text": f"{texts[1]}\n\n{texts[0]}"}]
        first, second = client.post("/invocations", json={"dataframe_records": titled}).json()["predictions"]
        assert first["p_fake"] == second["p_fake"] != rows[0]["p_fake"]
        assert client.post("/invocations", json={"dataframe_records": [{"body": "x"}]}).status_code == 400
    assert not any(tmp_path.iterdir())
