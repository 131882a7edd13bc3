import ipaddress
import json
import socket

import psutil
import pyarrow
import pytest

import salf
from salf.data.items import Item
from salf.errors import InputError, SalfError
from salf.experiments.serving import ray_data
from salf.experiments.serving.ray_data import detect_on_ray, start_local_cluster
from salf.models.meter import Meter
from salf.models.options import ModelOptions
from salf.programs.verdicts import judge_all, verdict_row
from support.detectors import save_cascade
from support.news import make_items

ray = pytest.importorskip("ray")

ITEMS = [*make_items(58, seed=1), Item("empty", ""), Item("中文", "市议会周一批准了预算。")]


@pytest.fixture(scope="module")
def cluster():
    before = set(psutil.Process().children(recursive=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray_data, "BATCH_ITEMS", 8)
        start_local_cluster(cpus=2)
        yield lambda: set(psutil.Process().children(recursive=True)) - before
        ray.shutdown()


def test_a_dead_or_malformed_address_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    salf.save(salf.DirectDetector(), tmp_path, "sim")
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        with pytest.raises(SalfError, match="cannot reach the Ray cluster"):
            list(detect_on_ray(tmp_path, ITEMS, ModelOptions(), f"127.0.0.1:{dead.getsockname()[1]}"))
    with pytest.raises(InputError, match="HOST:PORT"):
        list(detect_on_ray(tmp_path, ITEMS, ModelOptions(), "news.csv"))


def test_a_local_cluster_listens_on_loopback_and_runs_no_cloud_probe(cluster):
    processes = cluster()
    hosts = [one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"]
    assert hosts and all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
    assert not any("UsageStatsHead" in " ".join(process.cmdline()) for process in processes)


def test_ray_gives_the_rows_of_the_plain_path(cluster, tmp_path):
    verdicts = judge_all(salf.load(save_cascade(tmp_path)), [item.text for item in ITEMS])
    plain = [verdict_row(item.id, verdict) for item, verdict in zip(ITEMS, verdicts, strict=True)]
    assert {row["stage"] for row in plain} == {"screen", "model", None}
    assert list(detect_on_ray(tmp_path, iter(ITEMS), ModelOptions())) == json.loads(json.dumps(plain))
    assert list(detect_on_ray(tmp_path, [], ModelOptions())) == []


def test_workers_share_one_cap(cluster, tmp_path):
    salf.save(salf.DirectDetector(), tmp_path, "sim")
    rows = list(detect_on_ray(tmp_path, ITEMS, ModelOptions(max_tokens=3000)))
    assert [row["id"] for row in rows] == [item.id for item in ITEMS]
    assert {row["status"] for row in rows} == {"ok", "budget", "empty"}
    detector = salf.load(tmp_path)
    judge_all(detector, [item.text for item, row in zip(ITEMS, rows, strict=True) if row["status"] == "ok"])
    assert 1000 < detector.models.meter.tokens <= 3000


def test_a_restarted_worker_gets_no_second_share_of_the_cap(cluster, tmp_path):
    salf.save(salf.DirectDetector(), tmp_path, "sim")
    files = ray.put({"detector.json": (tmp_path / "detector" / "detector.json").read_bytes()})
    shares = ray_data._shares(Meter(max_tokens=3000), workers=1)
    batch = pyarrow.table({"id": ["a"], "text": [ITEMS[0].text]})
    first, restarted = (ray_data._Worker(files, ModelOptions(), shares)(batch)["row"] for _ in range(2))
    assert json.loads(first[0])["status"] == "ok"
    assert "could exceed the cap" in json.loads(restarted[0])["failure"]


def test_a_hosted_model_is_not_called_unasked(tmp_path):
    salf.save(salf.DirectDetector(), tmp_path, "openai/gpt-4o-mini")
    with pytest.raises(InputError, match="give --model"):
        list(detect_on_ray(tmp_path, ITEMS, ModelOptions()))
