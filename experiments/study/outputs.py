"""What a study's run leaves behind: its record, tables, rules, page and MLflow run."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from salf.experiments import RESULT_FILE
from salf.experiments.folder import CONFIG_FILE, Run
from salf.experiments.study.ratings import VERDICTS_FILE, Rating
from salf.experiments.study.record import Analysis, Cell, StudyRecord
from salf.experiments.study.report import write_report
from salf.experiments.study.report_raters import rater_table
from salf.experiments.study.rules import RULES_FILE
from salf.experiments.tracking.simple import ChildRun, log_run, tracking_uri
from salf.files import write_atomically, write_json_lines
from salf.text import spreadsheet_cell

_MOST_CHILD_RUNS = 30


def write_ratings(folder: Path, ratings: Iterable[Rating]) -> None:
    """In the form that `salf study analyze` reads."""
    write_json_lines(folder / VERDICTS_FILE, (rating._asdict() for rating in ratings))


def write_tags(folder: Path, tags: Mapping[str, Sequence[str]]) -> None:
    rows = ({"id": item_id, "strategy": codes, "origin": "model-labelled"} for item_id, codes in tags.items())
    write_json_lines(folder / "strategies.jsonl", rows)


def store(record: StudyRecord, run: Run) -> StudyRecord:
    folder, found = run.folder, record.analysis
    record.tokens_requested, record.tokens_paid = run.models.meter.tokens, sum(run.models.meter.paid.values())
    record.tracking_uri = tracking_uri(folder)
    if record.stopped == "budget":
        advice = "The budget ran out, so some work is undone: raise the cap and repeat the command."
        record.notices.append(f"{advice} {run.models.describe_caps()}")
    write_atomically(folder / RESULT_FILE, record.model_dump_json())
    _write_table(folder / "raters.csv", *rater_table(found))
    _write_table(folder / "cells.csv", *_cell_table(found))
    if found.rules:
        write_atomically(folder / RULES_FILE, "".join(f"{rule}\n" for rule in found.rules))
    else:
        (folder / RULES_FILE).unlink(missing_ok=True)
    page = write_report(folder)
    record.notices += _track(record, folder, [page, folder / RESULT_FILE, folder / CONFIG_FILE])
    return record


def _cell_table(found: Analysis) -> tuple[list[str], list[list[object]]]:
    def parts(cell: Cell | None) -> list[object]:
        return [cell.n, cell.rate.value, cell.rate.low, cell.rate.high] if cell else [0, None, None, None]

    rates = [f"{kind}_{part}" for kind in ("all", "fake", "real") for part in ("n", "rate", "low", "high")]
    groups = [("", source) for source in found.sources] + [(b.column, g) for b in found.breakdowns for g in b.groups]
    rows = [
        [
            by,
            g.value,
            g.source,
            *parts(g.overall),
            *parts(g.on_fake),
            *parts(g.on_real),
            g.macro_f1,
            g.f1_fake,
            g.f1_real,
        ]
        for by, g in groups
    ]
    return ["by", "value", "source", *rates, "macro_f1", "f1_fake", "f1_real"], rows


def _write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([spreadsheet_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    # With the mark by which Excel knows UTF-8.
    write_atomically(path, text.getvalue().encode("utf-8-sig"))


def _track(record: StudyRecord, folder: Path, artifacts: list[Path]) -> list[str]:
    sources = record.analysis.sources
    verdicts = sum(source.overall.n for source in sources)
    metrics = {
        "verdicts": verdicts,
        "accuracy": sum(s.overall.n * s.overall.rate.value for s in sources) / verdicts if verdicts else None,
        "router_gain": record.routing.gain.value if record.routing else None,
        "tokens_requested": record.tokens_requested,
    }
    children = [
        ChildRun(name=source.source, metrics={k: v for k, v in source.figures().items() if v is not None})
        for source in sources[:_MOST_CHILD_RUNS]
    ]
    return log_run(folder, record.run_id, "study", record.config, metrics, artifacts, children)
