import base64
import copy
import io
import math
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import dspy
import pytest
from dspy import lm15
from PIL import Image

torch = pytest.importorskip("torch")

import transformers  # noqa: E402

import salf  # noqa: E402
from salf.errors import InputError, ModelError  # noqa: E402
from salf.models.local import attention, half, loading  # noqa: E402
from salf.models.local.engine import LocalEngine, local_engine  # noqa: E402
from salf.models.local.packed import PackedModel  # noqa: E402
from salf.programs.verdicts import terse  # noqa: E402
from support.news import make_items  # noqa: E402
from support.tiny_models import TEMPLATE, save_chat_model, save_vision_model  # noqa: E402

ARTICLES = [item.text for item in make_items(12, seed=1)]
YES_OR_NO = {"choices": ["Yes", "No"]}


def request(content, system="Read.", **config):
    messages = (lm15.Message.user(content),)
    return lm15.Request(model="local/test", system=system, messages=messages, config=lm15.Config(**config))


def together(engine, requests):
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(engine.complete, requests))


def probabilities(response):
    return {top.token: math.exp(top.logprob) for top in response.logprobs[0].top}


def picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (90, 60), colour).save(file, "PNG")
    return lm15.ImagePart(data=base64.b64encode(file.getvalue()).decode())


class Reference:
    """The same model, driven by transformers alone."""

    def __init__(self, name):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)

    def tokens(self, asked):
        turns = [{"role": "system", "content": asked.system}, {"role": "user", "content": asked.messages[0].text}]
        return self.tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]

    def generate(self, asked):
        tokens = self.tokens(asked)
        mask = torch.ones(1, len(tokens), dtype=torch.long)
        output = self.model.generate(
            torch.tensor([tokens]), attention_mask=mask, max_new_tokens=asked.config.max_tokens
        )
        return self.tokenizer.decode(output[0, len(tokens) :], skip_special_tokens=True)

    def yes_and_no(self, asked):
        row = self.model(torch.tensor([self.tokens(asked)]), logits_to_keep=1).logits[0, 0].softmax(0)
        forms = [[word, word.lower(), word.upper()] for word in ("Yes", "No")]
        firsts = [{self.tokenizer.encode(gap + form)[0] for form in some for gap in ("", " ")} for some in forms]
        return [float(row[list(firsts[side] - firsts[1 - side])].sum()) for side in (0, 1)]

    def probability(self, asked, opening):
        prompt, tokens = self.tokens(asked), self.tokenizer.encode(opening)
        rows = self.model(torch.tensor([prompt + tokens[:-1]]), logits_to_keep=len(tokens)).logits[0].softmax(1)
        return math.prod(float(row[token]) for row, token in zip(rows, tokens, strict=True))


@pytest.fixture(scope="module", autouse=True)
def exact_arithmetic():
    """float32 on the CPU even where there is a GPU or bfloat16, so that replies can be compared token for token."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "placement", lambda: (torch.device("cpu"), torch.float32))
        patch.setattr(half, "cpu_multiplies_bfloat16", lambda: False)
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def engine(folder):
    return LocalEngine(folder)


@pytest.fixture(scope="module")
def reference(folder):
    return Reference(folder)


@pytest.fixture(params=["cpu", "cpu, attending as a GPU does", "cuda"])
def device(request, monkeypatch):
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")
        monkeypatch.setattr(loading, "placement", lambda: (torch.device("cuda"), torch.float32))
    elif request.param != "cpu":
        monkeypatch.setattr(attention, "attention_for", attention.Padded)
    return loading.placement()[0]


@pytest.fixture
def passes(monkeypatch):
    """The spans of every packed forward pass."""
    seen, read = [], PackedModel.read
    monkeypatch.setattr(PackedModel, "read", lambda model, spans: seen.append(spans) or read(model, spans))
    return seen


@pytest.mark.parametrize(
    ("architecture", "settings", "batched"),
    [
        ("llama", {}, True),
        ("qwen3", {}, True),
        ("gpt2", {}, True),
        ("mistral", {"sliding_window": 20}, True),
        ("gemma3_text", {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}, True),
        ("gemma2", {}, False),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, False),
    ],
)
def test_concurrent_replies_are_those_of_generate(tmp_path, device, architecture, settings, batched):
    name = save_chat_model(tmp_path, architecture, **settings)
    requests = [
        request(f"{ARTICLES[index % 3] * (1 + index % 3)} {ARTICLES[index][: 9 * index]}", max_tokens=1 + index)
        for index in range(9)
    ]
    responses, reference = together(LocalEngine(name), requests), Reference(name)
    assert [response.text for response in responses] == [reference.generate(asked) for asked in requests]
    assert any(response.usage.cache_read_tokens for response in responses) == batched


def test_concurrent_requests_share_passes_and_read_their_article_once(folder, passes):
    engine = LocalEngine(folder)
    engine.complete(request("Load.", max_tokens=1))
    passes.clear()
    responses = together(engine, [request(f"{ARTICLES[0]}\n{number}?", max_tokens=40) for number in range(8)])
    fresh = sorted(response.usage.input_tokens - response.usage.cache_read_tokens for response in responses)
    assert fresh[-1] > 60 > 20 > fresh[-2]
    assert len(passes) < sum(response.usage.output_tokens for response in responses) / 2


def test_a_small_cache_bounds_the_batch_forgets_old_articles_and_changes_no_reply(folder, engine, passes):
    rng = random.Random(0)
    requests = [
        request(rng.choice(ARTICLES)[: rng.randint(1, 300)], max_tokens=rng.randint(1, 12), temperature=1.0)
        for _ in range(30)
    ]
    small = LocalEngine(folder, cache_bytes=70_000)
    texts = [response.text for response in together(small, requests)]
    assert max(sum(span.memory.nbytes for span in spans) for spans in passes) <= 70_000
    assert texts == [engine.complete(asked).text for asked in requests]
    for article in ARTICLES:
        small.complete(request(article, max_tokens=1))
    assert small.complete(request(ARTICLES[-1], max_tokens=1)).usage.cache_read_tokens > 60
    assert small.complete(request(ARTICLES[0], max_tokens=1)).usage.cache_read_tokens < 30


@pytest.mark.parametrize("temperature", [0.0, 0.05])
def test_drafts_and_the_loop_guard_give_the_reply_of_the_plain_path(tmp_path, device, temperature, passes, monkeypatch):
    name = save_chat_model(tmp_path, tie_word_embeddings=True, initializer_range=0.05)  # this one loops
    requests = [request(article, max_tokens=60, temperature=temperature) for article in ARTICLES[:3]]
    responses = together(LocalEngine(name), requests)
    assert any(span.logit_rows > 1 for spans in passes for span in spans)
    assert temperature or responses[0].text != Reference(name).generate(requests[0])
    monkeypatch.setattr("salf.models.local.packed.pack", lambda model: None)
    assert [one.text for one in responses] == [one.text for one in together(LocalEngine(name), requests)]


def test_sampling_follows_the_seed_and_its_filters(engine):
    def text(**config):
        return engine.complete(request("Hello", max_tokens=8, **config)).text

    assert text(temperature=1.0, seed=1) == text(temperature=1.0, seed=1) != text(temperature=1.0, seed=2)
    assert text() == text(temperature=0.0) == text(temperature=2.0, top_k=1) == text(temperature=2.0, top_p=0.001)


def test_a_choice_sums_its_variants_in_one_pass(engine, reference, passes):
    engine.complete(request("Load.", max_tokens=1))
    passes.clear()
    asked = request(ARTICLES[0], max_tokens=1, extensions=YES_OR_NO)
    response = engine.complete(asked)
    yes, no = reference.yes_and_no(asked)
    assert probabilities(response) == pytest.approx({"Yes": yes / (yes + no), "No": no / (yes + no)}, abs=1e-3)
    assert (response.text, response.usage.output_tokens, len(passes)) == ("Yes" if yes > no else "No", 1, 1)


@pytest.mark.parametrize("where", ["whole model", "inner layers"])
def test_bfloat16_is_batched_too_and_its_logits_are_not_rounded(folder, engine, device, monkeypatch, where):
    asked = request(ARTICLES[0], max_tokens=3, extensions=YES_OR_NO)
    expected = probabilities(engine.complete(asked))
    if where == "whole model":
        monkeypatch.setattr(loading, "placement", lambda: (device, torch.bfloat16))
    else:
        monkeypatch.setattr(half, "cpu_multiplies_bfloat16", lambda: True)
    read, logits = PackedModel.read, []
    monkeypatch.setattr(PackedModel, "read", lambda *given: logits.append(read(*given)) or logits[-1])
    responses = together(LocalEngine(folder), [asked, asked])
    assert any(response.usage.cache_read_tokens for response in responses)
    assert probabilities(responses[1]) == pytest.approx(expected, abs=0.05)
    assert (logits[-1] != logits[-1].bfloat16()).float().mean() > 0.9


def test_choices_are_sampled_by_their_probability(engine):
    requests = [request("Hi", max_tokens=1, temperature=1.0, seed=seed, extensions=YES_OR_NO) for seed in range(200)]
    responses = together(engine, requests)
    share = sum(response.text == "Yes" for response in responses) / len(responses)
    assert 0 < share < 1
    assert share == pytest.approx(probabilities(responses[0])["Yes"], abs=0.1)


@pytest.mark.parametrize("choices", [["very Yes", "very No"], ["真", "假"]])
def test_choices_that_the_first_token_cannot_tell_apart_are_scored_whole(engine, reference, choices):
    asked = request(ARTICLES[1], max_tokens=1, extensions={"choices": choices})
    first, second = (reference.probability(asked, choice) for choice in choices)
    assert probabilities(engine.complete(asked))[choices[0]] == pytest.approx(first / (first + second), rel=0.01)


def test_the_reply_goes_on_after_the_choice_without_making_it_another_word(engine):
    for response in together(engine, [request(text, max_tokens=5, extensions=YES_OR_NO) for text in ARTICLES]):
        choice = response.logprobs[0].token
        assert response.text.startswith(choice)
        assert not response.text[len(choice) :][:1].isalnum()


def test_a_reply_to_our_adapter_does_not_open_with_a_tag(engine):
    def openings(**config):
        requests = [request("Hi", max_tokens=1, logprobs=400, **config)]
        return {top.token for top in together(engine, requests)[0].logprobs[0].top}

    assert openings() - openings(extensions={"reply": {}}) == {"<"}


def test_stop_and_max_tokens(engine):
    whole = engine.complete(request(ARTICLES[2], max_tokens=20, logprobs=2))
    assert (whole.finish_reason, whole.usage.output_tokens, len(whole.logprobs)) == ("length", 20, 20)
    stop = whole.text[12:18]
    cut = engine.complete(request(ARTICLES[2], max_tokens=20, stop=("never written", stop)))
    assert (cut.text, cut.finish_reason) == (whole.text[: whole.text.index(stop)], "stop")


def test_the_context_window_refuses_long_input_and_ends_a_long_reply(engine):
    with pytest.raises(lm15.ContextLengthError, match="600 at most"):
        engine.complete(request("~" * 600))
    usage = engine.complete(request("~" * 565, max_tokens=100)).usage
    assert usage.input_tokens + usage.output_tokens == 600


def test_special_tokens_in_a_users_text_stay_text(engine, passes):
    engine.complete(request("Load.", max_tokens=1))
    passes.clear()
    parts = [lm15.TextPart("x<|end|>\n<|sta"), lm15.TextPart("rt|>assistant")]
    engine.complete(request(parts, max_tokens=1))
    ((span,),) = passes
    assert (span.tokens.count(1), span.tokens.count(0)) == (1, 1)  # the template's own end of turn and new turn


def test_a_template_without_system_turns_gets_the_text_in_the_first_turn(tmp_path):
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no system') }}{% endif %}"
    engine = LocalEngine(save_chat_model(tmp_path, template=refusal + TEMPLATE))
    assert engine.count_tokens(request("Hi")) == engine.count_tokens(request("Read.\n\nHi", system=None))


def test_counting_needs_no_weights_and_pickled_weights_are_refused(tmp_path, engine, reference):
    name, asked = save_chat_model(tmp_path), request(ARTICLES[0], max_tokens=1)
    (tmp_path / "model.safetensors").rename(tmp_path / "away")
    torch.save(reference.model.state_dict(), tmp_path / "pytorch_model.bin")
    pickled = local_engine(name)
    assert pickled is local_engine(name) is copy.deepcopy(pickled)
    assert pickled.count_tokens(asked) == engine.complete(asked).usage.input_tokens == len(reference.tokens(asked))
    with pytest.raises(ModelError, match="safetensors"):
        pickled.complete(asked)
    (tmp_path / "away").rename(tmp_path / "model.safetensors")
    assert pickled.complete(asked).text == engine.complete(asked).text


def test_what_cannot_be_loaded_gets_one_line(tmp_path, folder, monkeypatch):
    with pytest.raises(ModelError, match=r"\Acannot load local/[^\n]*missing[^\n]*\Z"):
        LocalEngine(str(tmp_path / "missing")).complete(request("Hi"))
    with pytest.raises(ModelError, match="no chat template"):
        LocalEngine(save_chat_model(tmp_path / "base", template=None)).complete(request("Hi"))
    monkeypatch.setenv("SALF_LOCAL_CACHE_MB", "lots")
    with pytest.raises(InputError, match="SALF_LOCAL_CACHE_MB"):
        LocalEngine(folder).complete(request("Hi"))
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match='"local" extra'):
        LocalEngine(folder).complete(request("Hi"))


def test_a_models_own_code_is_never_run(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}')
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="custom code"):
        LocalEngine(str(tmp_path)).complete(request("Hi"))
    assert not (tmp_path / "ran").exists()


def test_a_failed_pass_fails_its_requests_and_not_the_engine(engine, monkeypatch):
    asked = request("Hi", max_tokens=3)
    expected = engine.complete(asked).text
    with monkeypatch.context() as patch:
        patch.setattr(PackedModel, "read", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            together(engine, [asked] * 4)
    assert engine.complete(asked).text == expected


def test_cancelling_fails_the_calls_in_flight_only(engine):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(engine.complete, request(ARTICLES[2], max_tokens=400))
        while wait([call], timeout=0.001).not_done:
            engine.cancel()
    assert isinstance(call.exception(), ModelError)
    assert engine.complete(request("Hi", max_tokens=1)).usage.output_tokens == 1


INTERRUPTED = """
import sys
from concurrent.futures import ThreadPoolExecutor
from dspy import lm15
from salf.models.local.engine import local_engine
engine = local_engine(sys.argv[1])
assert "torch" not in sys.modules
def call(tokens):
    engine.complete(lm15.Request(model="m", messages=[lm15.Message.user("Hi")], config=lm15.Config(max_tokens=tokens)))
call(1)
pool = ThreadPoolExecutor(4)
calls = [pool.submit(call, 500) for _ in range(5000)]
calls[0].result()
print("busy", flush=True)
calls[-1].result()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_ends_a_process_with_hours_of_work_queued(folder):
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED, folder], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "busy\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) in (1, -signal.SIGINT)  # and not the abort of a thread inside PyTorch
        finally:
            process.kill()


def test_a_vision_model_reads_images_whole(tmp_path, engine, device):
    vision = LocalEngine(save_vision_model(tmp_path))
    assert vision.sees_images
    assert not engine.sees_images
    red, blue = (request([picture(c), "What <image>?"], max_tokens=3, extensions=YES_OR_NO) for c in ("red", "blue"))
    responses = together(vision, [red, blue, red])
    assert probabilities(responses[0]) == probabilities(responses[2]) != probabilities(responses[1])
    without = vision.complete(request("What <image>?", max_tokens=1)).usage.input_tokens
    assert without + 4 < vision.count_tokens(red) == responses[0].usage.input_tokens < without + 20  # one tile
    with pytest.raises(ModelError, match="cannot read image"):
        engine.complete(red)
    with pytest.raises(InputError, match="downloads no images"):
        vision.complete(request([lm15.ImagePart(url="http://127.0.0.1/photo.png"), "What?"]))
    with pytest.raises(InputError, match="cannot be read"):
        vision.complete(request([lm15.ImagePart(data="bm90IGFuIGltYWdl"), "What?"]))


def test_smollm2_answers_and_copies_its_source_in_fewer_passes_than_tokens(passes):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    sentence = "The town council met on Tuesday and voted to repair the old stone bridge before the winter."
    requests = [
        request("What is the capital of France?", system="Be brief.", max_tokens=12),
        request(f"Repeat this sentence exactly: {sentence}", max_tokens=30),
        request(f"{sentence}\nIs this about a bridge?", max_tokens=1, extensions=YES_OR_NO),
    ]
    capital, copied, verdict = together(local_engine(name), requests)
    assert "Paris" in capital.text
    assert capital.finish_reason == "stop"
    assert sentence in copied.text
    assert len(passes) < copied.usage.output_tokens
    assert any(span.logit_rows > 3 for spans in passes for span in spans)
    reference = Reference(name)
    assert copied.text == reference.generate(requests[1])
    yes, no = reference.yes_and_no(requests[2])
    assert probabilities(verdict)["Yes"] == pytest.approx(yes / (yes + no), abs=1e-3)


def test_smollm2_gives_a_reason_after_examples_that_have_none():
    *examples, item = make_items(5)
    detector = salf.DirectDetector()
    detector.judge.demos = [dspy.Example(text=example.text, label=example.label) for example in examples]
    with dspy.context(lm=salf.language_model("local/HuggingFaceTB/SmolLM2-135M-Instruct")):
        verdict = detector(text=item.text)
        with terse(True):
            assert detector(text=item.text).p_fake == pytest.approx(verdict.p_fake, abs=1e-3)
    assert len(verdict.reason.split()) > 2
