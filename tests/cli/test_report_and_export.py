import json
import socket

import pytest

import salf
from salf.cli import main
from support.records import make_record, store


def test_report_rebuilds_the_page(tmp_path, capsys):
    assert main(["report", str(store(tmp_path, make_record()))]) == 0
    assert capsys.readouterr().out.strip() == str(tmp_path / "report.html")
    assert "The detector improved" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_export_prints_json_and_overwrites_nothing(tmp_path, capsys):
    salf.save(salf.DirectDetector(), tmp_path, "sim")
    assert main(["export", str(tmp_path)]) == 0
    assert "{{text}}" in json.loads(capsys.readouterr().out)["calls"][0]["body"]["messages"][-1]["content"]
    assert main(["export", str(tmp_path), "--mlflow-model", str(tmp_path)]) == 2


@pytest.mark.parametrize("command", ["report", "export", "ui"])
def test_a_folder_without_a_run_gets_one_line(command, tmp_path, capsys):
    assert main([command, str(tmp_path / "missing")]) == 2
    assert capsys.readouterr().err.count("\n") == 1
    assert not any(tmp_path.iterdir())


def test_ui_refuses_a_port_that_is_taken(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["ui", str(tmp_path), "--port", str(taken.getsockname()[1])]) == 2
    assert "--port" in capsys.readouterr().err
