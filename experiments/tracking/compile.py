"""Tracking of a compile: rewards per round, every prompt as a version, the report and the detector."""

import re
from collections import defaultdict
from pathlib import Path

from salf.experiments import RESULT_FILE
from salf.experiments.compiling.record import CompileRecord
from salf.experiments.reports.page import REPORT_FILE
from salf.experiments.tracking.plan import ChildRun, Plan, Prompt, PromptVersion
from salf.experiments.tracking.sending import Sender
from salf.optimizers.events import PromptTried, RoundFinished


class CompileTracker:
    """Mirrors a compile's record in MLflow. Seeing the same rounds again, as a resumed run does, adds nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sender = Sender(folder)
        self.uri = self._sender.uri

    def update(self, record: CompileRecord) -> None:
        """Returns at once; MLflow follows in the background."""
        self._sender.send(plan_compile(record, self._folder, finished=False))

    def finish(self, record: CompileRecord) -> list[str]:
        """Call when the detector and the report are in the folder. A tracking failure is returned as a notice."""
        return self._sender.finish(plan_compile(record, self._folder, finished=True))


def plan_compile(record: CompileRecord, folder: Path, *, finished: bool) -> Plan:
    by_round = {done.round: _round_metrics(done) for done in record.rounds}
    series: dict[str, list[tuple[int, float]]] = defaultdict(list)
    for number, metrics in by_round.items():
        for name, value in metrics.items():
            series[name].append((number, value))
    children = [
        ChildRun(
            name=f"round {number}",
            metrics=by_round.get(number, {}),
            prompts=[(_prompt_name(record, p.role), p.text) for p in record.prompts if p.round == number],
        )
        for number in sorted({*by_round, *(tried.round for tried in record.prompts)})
    ]
    roles = dict.fromkeys([*(tried.role for tried in record.prompts), *record.winners])
    tags = {"simulated": str(record.simulated).lower()}
    if finished:
        # These differ between invocations, so as metrics they would pile up.
        tags |= {"stopped": str(record.stopped), "tokens_paid_last": str(sum(record.tokens_paid.values()))}
    return Plan(
        name=f"compile {folder.resolve().name}",
        run_id=record.run_id,
        kind=record.kind,
        finished=finished,
        params=record.config,
        tags=tags,
        metrics={**series, **(_final_metrics(record) if finished else {})},
        children=children,
        registry=[_prompt(record, role, finished) for role in roles],
        artifacts=[REPORT_FILE, RESULT_FILE],
    )


def _round_metrics(done: RoundFinished) -> dict[str, float]:
    return {
        **done.model_dump(exclude={"round", "pass_rate", "tokens"}, exclude_none=True),
        **{f"pass_rate.{label}": rate for label, rate in done.pass_rate.items()},
        **{f"tokens.{role}": tokens for role, tokens in done.tokens.items()},
        "tokens": sum(done.tokens.values()),
    }


def _final_metrics(record: CompileRecord) -> dict[str, float | None]:
    metrics: dict[str, float | None] = {"tokens_requested": sum(record.tokens_requested.values()), "cost": record.cost}
    for score in record.test:
        prefix = f"test.{score.program}.{score.items}"
        metrics[f"{prefix}.macro_f1"] = score.macro_f1.value
        metrics[f"{prefix}.gain"] = score.gain.value if score.gain else None
        for name in ("f1_fake", "f1_real", "false_alarm_rate", "tokens_per_item"):
            metrics[f"{prefix}.{name}"] = getattr(score, name)
    return metrics


def _prompt_name(record: CompileRecord, role: str) -> str:
    # The registry is shared by all runs on a server.
    return re.sub(r"[^A-Za-z0-9_.-]", "_", f"{role}-{record.run_id[:8]}")


def _prompt(record: CompileRecord, role: str, finished: bool) -> Prompt:
    # A text that was proposed several times is described by the try that was accepted, or else by the first.
    tries: dict[str, PromptTried] = {}
    for tried in record.prompts:
        if tried.role == role and (tried.text not in tries or tried.accepted > tries[tried.text].accepted):
            tries[tried.text] = tried
    versions = [_version(tried) for tried in tries.values()]
    winner = record.winners.get(role) if finished else None
    if winner is not None and winner not in tries:
        versions.append(PromptVersion(text=winner, parent=None, message="Final text", tags={"accepted": "true"}))
    return Prompt(name=_prompt_name(record, role), versions=versions, winner=winner)


def _version(tried: PromptTried) -> PromptVersion:
    tags = {
        "accepted": str(tried.accepted).lower(),
        "round": str(tried.round),
        "side": tried.side,
        "role": tried.role,
        "why": tried.why,
        "loss": tried.loss,
        "gradient": tried.gradient,
        **{re.sub(r"\W", "_", name): f"{value:.6g}" for name, value in tried.rewards.items()},
    }
    message = "Starting prompt" if tried.parent is None else f"Proposed in round {tried.round}"
    return PromptVersion(text=tried.text, parent=tried.parent, message=message, tags=tags)
