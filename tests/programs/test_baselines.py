import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from salf.errors import InputError, ModelError
from salf.models.options import ModelOptions
from salf.models.roles import Models
from salf.programs.baselines.arg import advised
from salf.programs.baselines.encoder import Encoder, FrozenLayers
from salf.programs.baselines.entities import augment, find_entities
from salf.programs.baselines.loop import Example
from salf.programs.baselines.parts import cross_entropy
from salf.programs.baselines.settings import CHINESE, BaselineSettings
from salf.programs.baselines.training import train_baseline
from support.news import CUES, FILLER, make_items
from support.tiny_models import save_chat_model


def short_items(count, seed):
    """Mostly cue words, since the encoder is random and the training brief."""
    items = make_items(count, seed, signal=0.95, cues=40)
    return [replace(item, text=" ".join(item.text.split()[:14])) for item in items]


# 65 items in batches of 16 leave a batch of one, which batch norm cannot take.
TRAIN, VAL, TEST = short_items(65, 0), short_items(16, 1), short_items(40, 2)
TEXTS = [item.text for item in TEST]
HANZI = "李克强在北京上海说震惊转发官方报告"


def accuracy(baseline, items=TEST):
    return np.mean((baseline.p_fake([item.text for item in items]) >= 0.5) == [item.is_fake for item in items])


def save_bert(folder, kind=transformers.BertModel, seed=0, **options):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", ".", *CUES["fake"], *CUES["real"], *FILLER, *HANZI]
    transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(seed)
    kind(transformers.BertConfig(vocab_size=len(words), **sizes, **options)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On tensors this small, threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_bert(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    labels = {0: "O", 1: "B-PER", 2: "I-PER"}
    tagger = save_bert(tmp_path_factory.mktemp("tagger"), transformers.BertForTokenClassification, id2label=labels)
    caps = {"text_tokens": 20, "entity_tokens": 10, "rationale_tokens": 12, "augmentations": 1, "epochs": 8}
    return BaselineSettings(**caps, batch_size=16, learning_rate=5e-3, tagger=tagger)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    models = Models(ModelOptions(model="sim"), tmp_path_factory.mktemp("journal"))
    yield models
    models.close()


@pytest.fixture(scope="module")
def trained(encoder, settings, models):
    with models.active():
        names = ("endef", "arg", "arg-d")
        return {name: train_baseline(name, TRAIN, VAL, encoder=encoder, settings=settings) for name in names}


def test_majority_gives_the_commoner_class():
    mostly_fake = [item for item in TRAIN if item.is_fake] + [TRAIN[0]]
    assert (train_baseline("majority", mostly_fake, []).p_fake(TEXTS) > 0.5).all()
    assert (train_baseline("majority", TRAIN, []).p_fake(TEXTS) < 0.5).all()


def test_the_floors_need_no_torch_and_the_others_name_their_extra():
    script = """
import sys
import salf.errors
salf.errors.find_spec = lambda module: None
from salf.data.items import Item
from salf.programs.baselines.training import train_baseline
items = [Item("1", "a hoax", "fake"), Item("2", "a budget", "real")]
assert train_baseline("majority", items, []).p_fake(["hoax"]) == [0.5]
try:
    train_baseline("endef", items, items)
except salf.errors.InputError as error:
    print(error, "torch" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert '"baselines" extra' in output
    assert output.endswith("False\n")


@pytest.mark.parametrize("name", ["tfidf", "endef", "arg", "arg-d"])
def test_learns_and_judges_each_text_by_itself(name, trained, models):
    baseline = trained.get(name) or train_baseline(name, TRAIN, [])
    with models.active():
        assert accuracy(baseline) >= 0.85
        together = baseline.p_fake([TEXTS[0], "", "[PAD] [SEP]", "word " * 5000])
        assert together[0] == pytest.approx(baseline.p_fake(TEXTS[:1])[0], abs=1e-5)
        assert ((together >= 0) & (together <= 1)).all()
        assert baseline.p_fake([]).shape == (0,)


def test_the_split_encoder_computes_what_the_whole_one_does(encoder):
    frozen, texts = FrozenLayers(encoder), [TEXTS[0], "the hoax"]
    inputs = frozen.tokenizer(texts, padding="max_length", max_length=20, return_tensors="pt")
    whole = transformers.AutoModel.from_pretrained(encoder)(**inputs).last_hidden_state
    assert torch.allclose(Encoder(frozen).eval()(texts, 20).vectors, whole, atol=5e-3)


def test_new_weights_in_the_same_folder_are_not_served_from_the_cache(tmp_path):
    first, second = (FrozenLayers(save_bert(tmp_path, seed=seed))(TEXTS[:1], 20).vectors for seed in (1, 2))
    assert not torch.allclose(first, second, atol=0.1)


def test_endef_trains_with_its_entity_branch_and_predicts_without_it(encoder, settings):
    endef = train_baseline("endef", TRAIN, VAL, encoder=encoder, settings=settings)
    batch = [Example(item.text, item.is_fake, ("baton",)) for item in TRAIN[:4]]
    before = endef.p_fake(TEXTS)
    assert endef.network.loss(batch) != endef.network.loss([example._replace(entities=("hoax",)) for example in batch])
    del endef.network.entity_branch
    assert (endef.p_fake(TEXTS) == before).all()


def test_arg_asks_the_model_about_each_text_and_weighs_the_answers(trained, models):
    before = models.meter.tokens
    with models.active():
        trained["arg"].p_fake(["An unseen hoax."])
    assert models.meter.tokens > before
    with pytest.raises(InputError, match="no model"):
        trained["arg"].p_fake(TEXTS)
    pairs = [("the budget", "the budget"), ("the hoax", "the budget"), ("the budget", "the hoax")]
    logits = trained["arg"].network([Example(TEXTS[0], rationales=pair) for pair in pairs])
    assert len(set(logits.tolist())) == 3


def test_arg_learns_from_the_verdict_of_each_rationale(trained):
    def loss(*verdicts):
        return trained["arg"].network.loss([Example(TEXTS[0], True, (), ("hoax", "hoax"), verdicts)]).item()

    assert len({loss("fake", "fake"), loss("real", "fake"), loss("fake", "real"), loss("other", "fake")}) == 4


def test_arg_d_calls_no_model_keeps_its_teachers_encoder_and_imitates_it(trained, models, encoder, settings):
    teacher, student = trained["arg"].network, trained["arg-d"].network
    assert accuracy(trained["arg-d"]) >= 0.85  # with no model active
    weights = [
        torch.nn.utils.parameters_to_vector(layer.parameters())
        for layer in (student.encoder, teacher.news_encoder, FrozenLayers(encoder).last_layer)
    ]
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])
    with models.active():
        batch, _ = advised(TRAIN, [], settings)
    on_labels = cross_entropy(student(batch), [item.is_fake for item in TRAIN])
    distance = (student.imitate(batch) - teacher.aggregate(batch)).square().mean()
    assert student.loss(batch).item() == pytest.approx((on_labels + distance).item(), abs=1e-4)


def test_arg_survives_some_unusable_answers_but_not_only_those(trained, encoder, settings, tmp_path):
    reads_too_little = save_chat_model(tmp_path, max_position_embeddings=8)
    with Models(ModelOptions(model=f"local/{reads_too_little}")).active():
        assert np.isfinite(trained["arg"].p_fake(TEXTS[:2])).all()
        with pytest.raises(ModelError, match="no usable rationale"):
            train_baseline("arg", TRAIN[:2], VAL[:2], encoder=encoder, settings=settings)


def test_training_stops_when_patience_runs_out_and_keeps_the_best_epoch(encoder, settings):
    flipped = [replace(item, label="real" if item.is_fake else "fake") for item in VAL]
    patient = settings.model_copy(update={"epochs": 50, "patience": 3})
    endef = train_baseline("endef", TRAIN, flipped, encoder=encoder, settings=patient)
    best = int(np.argmax(endef.history))
    assert len(endef.history) == best + 4
    stopped_there = patient.model_copy(update={"epochs": best + 1})
    again = train_baseline("endef", TRAIN, flipped, encoder=encoder, settings=stopped_there)
    assert (again.p_fake(TEXTS) == endef.p_fake(TEXTS)).all()


def test_a_repeated_run_comes_from_the_cache_and_a_damaged_cache_is_rebuilt(
    encoder, settings, tmp_path, monkeypatch, caplog
):
    def run(train=TRAIN[:8], seed=0):
        caplog.clear()
        brief = settings.model_copy(update={"epochs": 1})
        p = train_baseline("endef", train, VAL[:4], encoder=encoder, seed=seed, settings=brief).p_fake(TEXTS[:4])
        return p.tolist(), "epoch 1" in caplog.text

    monkeypatch.setenv("SALF_CACHE_DIR", str(tmp_path))
    caplog.set_level("INFO", "salf")
    first, _ = run()
    files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.safetensors")}
    assert run() == (first, False)
    assert files == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.safetensors")}
    for path in files:
        path.write_bytes(path.read_bytes()[:20])
    assert run() == (first, True)
    assert run(seed=1)[0] != first
    assert run([replace(TRAIN[0], label="fake"), *TRAIN[1:8]])[0] != first


def test_chinese_items_get_the_chinese_tagger_and_loss_weights(encoder, settings, models):
    assert find_entities(["李克强在北京说,北京很好"], "jieba") == [("李克强", "北京")]
    items = [replace(item, text="李克强在北京说" + ("震惊转发" if item.is_fake else "官方报告")) for item in TRAIN[:32]]
    options = {"encoder": encoder, "settings": settings.model_copy(update={"tagger": None})}
    assert accuracy(train_baseline("endef", items, items[:2], **options), items) == 1
    with models.active():
        assert train_baseline("arg", items[:2], items[:2], **options).network.recipe == CHINESE


def test_a_token_classifier_gives_entities_as_the_text_spells_them(settings):
    text = TEXTS[0].upper()
    (entities,) = find_entities([text], settings.tagger)
    assert entities
    assert all(entity in text for entity in entities)


@pytest.mark.parametrize(
    ("text", "entities"),
    [
        ("US envoy leaves New York for York and RUSSIA", ("US", "York", "New York")),
        ("李克强在北京说", ("李克强", "北京")),
    ],
)
def test_augmentation_changes_words_or_entities_and_an_entity_leaves_text_and_list_together(text, entities):
    rng = random.Random(0)
    copies = [augment(Example(text, True, entities), "[MASK]", rng) for _ in range(1000)]
    by_entity = [copy for copy in copies if copy.entities != entities]
    assert len(by_entity) / len(copies) == pytest.approx((1 - 0.8 ** len(entities)) / 2, abs=0.04)
    assert {"[MASK]" in copy.text for copy in by_entity} == {True, False}
    for copy in by_entity:
        assert all(entity in copy.text for entity in copy.entities)
        assert (entities[-1] in copy.text) == (entities[-1] in copy.entities)
        assert copy.text.endswith(("RUSSIA", "说"))
    assert any(copy.text != text for copy in copies if copy.entities == entities)


def test_bad_input_is_refused_in_one_line(encoder, settings, tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path / "decoder")
    (tmp_path / "empty").mkdir()
    no_tagger = settings.model_copy(update={"tagger": str(tmp_path / "empty")})
    for name, train, val, options, message in [
        ("bert", TRAIN, VAL, {}, "choose from majority"),
        ("tfidf", TRAIN[::2], VAL, {}, "both classes"),
        ("tfidf", [replace(item, text="?!") for item in TRAIN], VAL, {}, "no words"),
        ("endef", TRAIN, [], {}, "validation items"),
        ("endef", TRAIN, VAL, {"encoder": str(tmp_path / "empty")}, "cannot load the encoder"),
        ("endef", TRAIN, VAL, {"encoder": str(tmp_path / "decoder")}, "is a gpt2 model"),
        ("endef", TRAIN, VAL, {"encoder": encoder, "settings": no_tagger}, "cannot load the entity tagger"),
    ]:
        with pytest.raises(InputError, match=message) as caught:
            train_baseline(name, train, val, **options)
        assert "\n" not in str(caught.value)
