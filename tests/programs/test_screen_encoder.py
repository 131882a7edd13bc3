import json
import random
import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import salf
from salf.data.items import Item
from salf.errors import InputError
from salf.metrics.classification import auc
from salf.programs.screen import heads
from salf.programs.screen.model import Screen
from support.news import make_items

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = {
    "fake": "lion tiger zebra giraffe monkey rabbit horse sheep goat wolf fox bear deer camel otter panda leopard "
    "donkey squirrel elephant whale dolphin eagle owl pigeon frog snake turtle lizard mouse",
    "real": "Paris London Berlin Madrid Rome Vienna Lisbon Dublin Oslo Warsaw Prague Athens Cairo Tokyo Seoul Delhi "
    "Lima Boston Chicago Denver Sydney Toronto Moscow Munich Milan Geneva Brussels Helsinki Nairobi Bangkok",
}
# No word recurs, so only a model that knows what words mean can tell the labels apart.
ITEMS = [
    Item(word, f"{word} {word.lower()}", label)
    for pair in zip(*(words.split() for words in WORDS.values()), strict=True)
    for label, word in zip(WORDS, pair, strict=True)
]
TRAIN, TEST = ITEMS[:40], ITEMS[40:]
TEXTS = [item.text for item in TEST]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On texts this short, more threads only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def screen():
    return Screen.fit(TRAIN, encoder=SMALL_ENCODER)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SALF_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "screen-1" / "encodings.sqlite"


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


def query(cache, statement):
    with closing(sqlite3.connect(cache)) as database, database:
        return database.execute(statement).fetchall()


def save_bert(folder):
    transformers.BertTokenizer(vocab={"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3}).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=8, **sizes))
    model.save_pretrained(folder)
    return model


def test_the_encoder_knows_words_that_the_ngrams_never_saw(screen):
    assert auc([reading.logit for reading in screen.read(TEXTS)], [item.is_fake for item in TEST]) > 0.95
    assert auc([screen.held_out[item.id] for item in TRAIN], [item.is_fake for item in TRAIN]) > 0.95


@pytest.mark.parametrize("release", ["format-1", "screen-format-2"])
def test_a_detector_saved_by_an_earlier_release_gives_the_same_verdicts(release):
    folder = Path(__file__).parent.parent / "released" / release
    detector = salf.load(folder)
    for text, p_fake in json.loads((folder / "p_fake.json").read_text()).items():
        assert detector(text=text).p_fake == pytest.approx(p_fake, abs=1e-4)


@pytest.mark.parametrize("landmarks", [heads.MOST_LANDMARKS, 180])
def test_labels_that_no_weighted_sum_gives_are_learnt_and_survive_saving(landmarks, monkeypatch):
    monkeypatch.setattr(heads, "MOST_LANDMARKS", landmarks)
    rng, kinds = random.Random(0), [words.split()[:4] for words in WORDS.values()]
    pairs = [(first, second) for _ in range(60) for first in (0, 1) for second in (0, 1)]
    # Fake where an animal meets a city, so no word leans either way.
    items = [
        Item(str(n), f"{rng.choice(kinds[a])} {n} {rng.choice(kinds[b])}", "fake" if a != b else "real")
        for n, (a, b) in enumerate(pairs)
    ]
    fitted = Screen.fit(items[:200], encoder=SMALL_ENCODER)
    meta, arrays = fitted.to_arrays()
    assert meta["meaning"]["head"] == "kernel"
    assert len(arrays["encoding_weights"]) == min(landmarks, 200)
    texts = [item.text for item in items[200:]]
    readings = Screen.from_arrays(json.loads(json.dumps(meta)), arrays).read(texts)
    assert readings == fitted.read(texts)
    assert auc([reading.logit for reading in readings], [item.is_fake for item in items[200:]]) > 0.9
    for name, damaged in (("landmarks", arrays["landmarks"][1:]), ("encoding_spread", 0 * arrays["encoding_spread"])):
        with pytest.raises(InputError, match="damaged"):
            Screen.from_arrays(meta, arrays | {name: damaged})


def test_a_reading_depends_on_neither_batch_nor_thread_nor_storage(screen):
    texts = [f"{text} again" for text in TEXTS] + ["", "[SEP] " * 400]
    with ThreadPoolExecutor(4) as pool:
        singly = list(pool.map(lambda text: screen.read([text])[0], texts))
    meta, arrays = screen.to_arrays()
    assert Screen.from_arrays(json.loads(json.dumps(meta)), arrays).read(texts) == singly


def test_fitting_fills_the_cache_and_reading_does_not(screen, cache):
    screen.read(TEXTS)
    assert not cache.parent.exists()
    assert Screen.fit(TRAIN, encoder=SMALL_ENCODER).held_out == screen.held_out
    screen.read(TEXTS)
    assert query(cache, "SELECT count(*) FROM encodings") == [(len(TRAIN),)]
    first = screen.read(TEXTS[:1], remember=True)
    assert query(cache, "SELECT count(*) FROM encodings") == [(len(TRAIN) + 1,)]
    query(cache, "UPDATE encodings SET vector = zeroblob(length(vector))")
    assert screen.read(TEXTS[:1]) != first  # so it was the cache that answered


def test_a_damaged_cache_is_passed_over(screen, cache):
    expected = screen.read(TEXTS, remember=True)
    query(cache, "UPDATE encodings SET vector = x'00'")
    assert screen.read(TEXTS) == expected
    cache.write_bytes(b"not a database" * 100)
    assert screen.read(TEXTS, remember=True) == expected
    shutil.rmtree(cache.parent)
    cache.parent.write_text("a file where the folder should be")
    assert screen.read(TEXTS, remember=True) == expected


def test_ngrams_settle_clear_texts_without_the_encoder(screen, cache):
    clear = replace(screen, alone=screen.alone.model_copy(update={"intercept": 9.0}))
    assert [reading.logit for reading in clear.read(TEXTS, remember=True)] == pytest.approx([9] * len(TEXTS), abs=2)
    assert not cache.exists()


def test_without_pytorch_the_default_is_ngrams_with_a_notice(without_torch):
    items = make_items(60)
    plain = Screen.fit(items)
    assert "PyTorch is not installed" in plain.notices[0]
    assert plain.held_out == Screen.fit(items, encoder="none").held_out


def test_without_pytorch_an_encoder_is_refused(screen, without_torch):
    with pytest.raises(InputError, match='"local" extra'):
        Screen.from_arrays(*screen.to_arrays())
    with pytest.raises(InputError, match='"local" extra'):
        Screen.fit(TRAIN, encoder=SMALL_ENCODER)


def test_an_encoder_with_other_weights_is_refused(screen, tmp_path):
    save_bert(tmp_path)
    meta, arrays = screen.to_arrays()
    meta["meaning"]["encoder"] = str(tmp_path)
    with pytest.raises(InputError, match="other weights"):
        Screen.from_arrays(meta, arrays | {"encoding_weights": np.zeros(16)}).read(TEXTS)


def test_pickled_weights_are_refused(tmp_path):
    torch.save(save_bert(tmp_path).state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match="cannot load the encoder"):
        Screen.fit(TRAIN, encoder=str(tmp_path))


def test_a_model_folder_runs_no_code(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(InputError, match="cannot load the encoder"):
        Screen.fit(TRAIN, encoder=str(tmp_path))
    assert not (tmp_path / "ran").exists()
