import json
import os
import subprocess
import sys
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

import datasets
import pytest

from salf.data.reading import read_items
from salf.errors import InputError

EXPECTED = [("007", "NA", "real"), ("008", "Second", "fake")]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    yield
    assert not (tmp_path / "cache").exists()


@pytest.fixture
def news():
    features = {"id": datasets.Value("string"), "text": datasets.Value("string")}
    features["label"] = datasets.ClassLabel(names=["Real", "Fake"])
    columns = {"id": ["007", "008"], "text": ["NA", "Second"], "label": [0, 1]}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def read(source):
    return [(item.id, item.text, item.label) for item in read_items(source)]


def test_saved_data_set_with_splits_and_class_names(tmp_path, news):
    datasets.DatasetDict(train=news, test=news.select([1])).save_to_disk(tmp_path / "set")
    assert read(tmp_path / "set") == EXPECTED
    assert read(f"{tmp_path}/set:test") == read(tmp_path / "set" / "test") == EXPECTED[1:]
    with pytest.raises(InputError, match="no split 'val' among 'train', 'test'"):
        read(f"{tmp_path}/set:val")


def test_parquet_carries_its_class_names(tmp_path, news):
    news.to_parquet(tmp_path / "set" / "data" / "train-00000-of-00001.parquet")
    assert read(tmp_path / "set") == read(tmp_path / "set" / "data" / "train-00000-of-00001.parquet") == EXPECTED


def test_arrow_files(tmp_path, news):
    news.save_to_disk(tmp_path / "saved")
    (tmp_path / "set").mkdir()
    next((tmp_path / "saved").glob("*.arrow")).rename(tmp_path / "set" / "train.arrow")
    assert read(tmp_path / "set") == EXPECTED


def test_repository_of_csv_files_keeps_ids_and_texts_and_follows_its_card(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "en.csv").write_text("id,text,label\n007,NA,0\n008,Second,1\n")
    (tmp_path / "set" / "fr.csv").write_text("id,text,label\n1,Autre,fake\n")
    (tmp_path / "set" / "README.md").write_text(
        """---
configs:
- {config_name: en, data_files: [{split: test, path: en.csv}]}
- {config_name: fr, data_files: [{split: train, path: fr.csv}], default: true}
dataset_info:
- config_name: en
  features:
  - {name: id, dtype: string}
  - {name: text, dtype: string}
  - {name: label, dtype: {class_label: {names: {'0': real, '1': fake}}}}
---
"""
    )
    assert read(f"{tmp_path}/set:en:test") == EXPECTED
    assert read(tmp_path / "set") == [("1", "Autre", "fake")]


def test_an_empty_folder_and_a_hub_name_while_offline_get_one_line(tmp_path):
    for source in tmp_path, "hf:owner/name", "owner/name:test":
        with pytest.raises(InputError, match=r"^[^\n]*Hugging Face data set[^\n]*$"):
            read(source)


class Hub(BaseHTTPRequestHandler):
    """As much of the hub's HTTP interface as it takes to serve one data set."""

    commit = "a" * 40
    files = (("README.md", b"# News"), ("train.csv", b"id,text,label\n007,NA,real\n008,Second,fake\n"))

    def do_GET(self):
        path = urlsplit(self.path).path
        listing = [
            {"type": "file", "path": name, "size": len(data), "oid": sha1(data).hexdigest()}
            for name, data in self.files
        ]
        body = None
        if "/resolve/" in path:
            body = dict(self.files).get(path.rpartition("/")[2])
        elif path.endswith(f"/tree/{self.commit}"):
            body = json.dumps(listing).encode()
        elif "/paths-info/" in path:
            asked = self.rfile.read(int(self.headers["Content-Length"])).decode()
            body = json.dumps([entry for entry in listing if entry["path"] in asked]).encode()
        elif "/tree/" not in path:
            body = json.dumps({"id": "owner/news", "sha": self.commit}).encode()
        self.send_response(404 if body is None else 200)
        if body is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", self.commit)
        self.send_header("ETag", sha1(body or b"").hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if body and self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET


def test_a_hub_data_set_is_streamed_and_only_its_card_is_cached(tmp_path):
    # The two settings keep `datasets` from calling the hub's other hosts, which the endpoint does not replace.
    script = """
import datasets
datasets.config.USE_PARQUET_EXPORT = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
from salf.data.reading import read_items
print([(item.id, item.text, item.label) for item in read_items("owner/news")])
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "home")}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1"}
        done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, timeout=60)
        server.shutdown()
    assert done.stdout.strip() == str(EXPECTED), done.stderr
    assert not any(b"Second" in path.read_bytes() for path in (tmp_path / "home").rglob("*") if path.is_file())
