"""With a hosted model, each optimizer gets its budget, and the whole comparison has a cap."""

import pytest

from salf.errors import BudgetReached
from salf.experiments.comparing.record import CompareRecord
from salf.models import roles
from salf.models.options import ModelOptions
from support.commands import hosted, run
from support.news import make_items, write_items
from support.server import ChatServer, Fault, reply

SMALL = ["--batch-items", 4, "--val-items", 8, "--test-items", 8, "--seeds", 1]


@pytest.fixture
def data(tmp_path):
    return write_items(tmp_path / "news.jsonl", make_items(100, signal=0.95, cues=8))


def compare(source, out, server, *words, budget=6000, expect=0):
    chosen = [] if "--optimizers" in words else ["--optimizers", "salf"]
    words = [*SMALL, *hosted(server), "--max-tokens", budget, *chosen, *words]
    return run("compare", source, "--out", out, *words, expect=expect)


def stored(folder):
    files = [folder / "result.json", folder / "report.html", *(folder / "detectors").rglob("*.json")]
    return {path: path.read_bytes() for path in files}


def test_scoring_on_a_dear_model_stops_at_the_default_cap(data, tmp_path):
    source = tmp_path / "run.toml"
    source.write_text(f'data = "{data.name}"\n[prices]\n"openai/gpt-4o-mini" = [500, 500]')
    with ChatServer() as server:
        said = compare(source, tmp_path / "out", server, budget=1000)
    assert "capped at $2.5." in said.err and "repeat with a higher --max-cost" in said.err
    assert 1 < server.tokens * 500 / 1e6 <= 2.5
    assert "detectors" not in said.out


def test_a_model_with_no_price_is_capped_in_tokens_until_it_is_given_one(data, tmp_path, monkeypatch):
    monkeypatch.setattr(roles, "DEFAULT_TOKEN_CAP", 3000)
    source = tmp_path / "run.toml"
    source.write_text(f'data = "{data.name}"\n[prices]\n"openai/own" = [0, 0]')
    with ChatServer() as server:
        said = compare(data, tmp_path / "out", server, "--model", "openai/own", budget=1000)
        assert "capped at 4,000 tokens" in said.err and "[prices]" in said.err
        assert 0 < server.tokens <= 4000
        assert "capped at 3,010 " in compare(data, tmp_path / "out", server, "--model", "openai/own", budget=10).err
        compare(source, tmp_path / "out", server, "--model", "openai/own", budget=1000)
    assert CompareRecord.read(tmp_path / "out").finished


@pytest.mark.parametrize("more", [["--optimizers", "salf,copro"], ["--max-tokens", 20_000]])
def test_an_extension_that_the_cap_cuts_short_leaves_the_earlier_results(data, tmp_path, more):
    with ChatServer() as server:
        compare(data, tmp_path / "out", server)
        before, cost = stored(tmp_path / "out"), CompareRecord.read(tmp_path / "out").cost
        said = compare(data, tmp_path / "out", server, *more, "--max-cost", 1.05 * cost)
    assert "keeps its earlier results" in said.err
    assert stored(tmp_path / "out") == before


def test_an_optimizer_with_long_requests_gets_to_spend_its_budget(data, tmp_path):
    words = ["--optimizers", "mipro", "--batch-items", 16, "--json"]
    with ChatServer() as server:
        (row,) = compare(data, tmp_path / "out", server, *words, budget=20_000).rows
    assert 18_000 < row["tokens_requested"] <= 20_000


def test_a_budget_that_was_left_unspent_is_named(data, tmp_path):
    with ChatServer() as server:
        printed = compare(
            data, tmp_path / "out", server, "--optimizers", "mipro", "--batch-items", 16, budget=10_000
        ).out
    assert "Some used only part of their budget (mipro " in printed


class DenseTokens(ChatServer):
    def send_choice(self, handler, body, choice):
        usage = {"prompt_tokens": len(body["messages"][-1]["content"]), "completion_tokens": 1}
        handler.send_json(200, {"id": "1", "model": body["model"], "choices": [choice], "usage": usage})


def allowed(server, tokens):
    return roles.Models(ModelOptions(model="openai/m", api_base=server.url)).allowing(tokens)


def test_a_budget_holds_on_a_server_that_counts_more_tokens_than_most():
    with DenseTokens(lambda body: reply("Yes.")) as server:
        models = allowed(server, 2500)
        with pytest.raises(BudgetReached):
            for letter in "abc":
                models.lm("detector")(letter * 1000, max_tokens=1)
        assert models.meter.tokens == 2002
        # A first request has nothing to go by, so its answer is withheld.
        with pytest.raises(BudgetReached):
            allowed(server, 500).lm("detector")("a" * 1000, max_tokens=1)


def test_an_outage_says_that_a_repeat_resumes(data, tmp_path):
    def locked_after_a_while(body):
        if len(server.requests) > 10:
            raise Fault(401)

    with ChatServer(locked_after_a_while) as server:
        assert "a repeat resumes" in compare(data, tmp_path / "out", server, expect=1).err
