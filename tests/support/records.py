"""A made-up record of a compile, for tests of what shows it."""

from salf.experiments import RESULT_FILE
from salf.experiments.compiling.record import CompileRecord, Mistake, TestScore
from salf.metrics.intervals import Interval
from salf.optimizers.events import PromptTried, RewriteMade, RoundFinished

START, REJECTED, BETTER = "Judge the article.", "Always say {{fake}} {% now %}.", "Judge the article by its sources."


def interval(value, width=0.05):
    return Interval(value=value, low=value - width, high=value + width)


def make_score(program, items, value, gain=None, **changes):
    fields = {
        "n": 100,
        "f1_fake": value,
        "f1_real": value,
        "false_alarm_rate": 0.1,
        "called_fake": 0.5,
        "statuses": {"ok": 100},
    }
    fields |= {"macro_f1": interval(value), "tokens_per_item": 900.0, "gain": None if gain is None else interval(gain)}
    return TestScore(program=program, items=items, **fields | changes)


def make_record(text="The council met on Monday.", rounds=2, **changes):
    """After `rounds` of two rounds. `text` stands wherever a user or a model supplies one."""
    judge = {"side": "detector", "role": "judges[0]"}
    reasons = {"parent": START, "loss": f"loss: {text}", "gradient": f"gradient: {text}", "why": f"why: {text}"}
    prompts = [
        PromptTried(round=0, text=START, accepted=True, **judge),
        PromptTried(round=0, side="rewriter", role="rewriter", text=f"Restyle. {text}", accepted=True),
        PromptTried(round=1, text=REJECTED, accepted=False, rewards={"reward_d": 0.5}, **judge, **reasons),
        PromptTried(round=1, text=BETTER, accepted=False, rewards={"reward_d": 0.55}, **judge, **reasons),
        PromptTried(round=2, text=BETTER, accepted=True, rewards={"reward_d": 0.8}, **judge, **reasons),
    ]
    rewards = {
        "reward_g": 0.6,
        "reward_d_fakes_only": 0.5,
        "reward_g_fakes_only": 0.7,
        "evasion": 0.3,
        "similarity": 0.9,
    }
    done = [
        RoundFinished(
            round=number,
            reward_d=number / 4 + 0.25,
            macro_f1=0.7,
            pass_rate={"fake": 0.5, "real": 1.0},
            tokens={"detector": 20_000 * number},
            **rewards,
        )
        for number in range(1, rounds + 1)
    ]
    rewrite = {"round": 1, "source_id": text, "original": text, "text": f"Restyled: {text}"}
    mistake = {"id": text, "text": text, "reason": text, "transcript": f"Opening: {text}"}
    fields = {
        "run_id": "0123456789abcdef",
        "config": {"model": "openai/x", "api_base": "http://me:hunter2@127.0.0.1/v1", "max_tokens": 20_000 * rounds},
        "simulated": False,
        "counts": {"train": {"fake": 40, "real": 41}},
        "stopped": "rounds" if rounds == 2 else "budget",
        "rounds": done,
        "prompts": [tried for tried in prompts if tried.round <= rounds],
        "winners": {"judges[0]": BETTER if rounds == 2 else START},
        "rewrites": [
            RewriteMade(label="fake", failures=[], **rewrite),
            RewriteMade(label="real", failures=["invented_detail"], **rewrite),
        ],
        "test": [
            make_score("start", "clean", 0.7),
            make_score("result", "clean", 0.72, gain=0.02),
            make_score("start", "rewritten", 0.5),
            make_score("result", "rewritten", 0.7, gain=0.2),
        ],
        "mistakes": [
            Mistake(label="fake", verdict="real", status="ok", p_fake=0.2, **mistake),
            Mistake(label="real", verdict=None, status="refused", p_fake=None, **mistake),
        ],
        "notices": [f"notice: {text}"],
        "tokens_requested": {"detector": 20_000 * rounds},
        "cost": 0.25,
    }
    return CompileRecord(**fields | changes)


def store(folder, record):
    folder.mkdir(exist_ok=True)
    (folder / RESULT_FILE).write_text(record.model_dump_json(), encoding="utf-8")
    return folder
