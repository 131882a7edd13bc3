"""A repeat replaces a folder's results, so it must cover all that the folder holds."""

from pathlib import Path

from pydantic import ValidationError

from salf.errors import InputError
from salf.experiments.comparing.config import START, CompareConfig
from salf.experiments.comparing.record import CompareRecord


def refuse_to_shrink(config: CompareConfig) -> None:
    if not (earlier := _results_in(config.out)):
        return
    had = {**earlier.config, "seeds": earlier.seeds}
    needed = [
        f"--{key.replace('_', '-')} {had[key]}"
        for key in ("seeds", "max_tokens", "curve_points")
        if getattr(config, key) < had[key]
    ]
    if set(had["optimizers"]) - {*config.optimizers, START}:
        needed.append(f"--optimizers {','.join(dict.fromkeys([*had['optimizers'], *config.optimizers]))}")
    if needed:
        raise InputError(f"{config.out} holds results that this would drop: give {' '.join(needed)}, or another --out")


def falls_short(record: CompareRecord, folder: Path) -> bool:
    """Whether a cap stopped it before the seeds that `folder` holds."""
    earlier = _results_in(folder)
    return earlier is not None and record.seeds < earlier.seeds


def _results_in(folder: Path) -> CompareRecord | None:
    try:
        earlier = CompareRecord.read(folder)
    except OSError, ValidationError:
        return None
    return earlier if earlier.entries else None
