"""What a repeat in a comparison's folder may change."""

from pydantic import ValidationError

from salf.errors import InputError
from salf.experiments.comparing.config import START, CompareConfig
from salf.experiments.comparing.record import CompareRecord


def refuse_to_shrink(config: CompareConfig) -> None:
    """A repeat replaces the folder's results, so it must cover all that a finished comparison there holds."""
    try:
        earlier = CompareRecord.read(config.out)
    except OSError, ValidationError:
        return
    if not earlier.finished:
        return
    had = earlier.config
    needed = [
        f"--{key.replace('_', '-')} {had[key]}" for key in ("seeds", "max_tokens") if getattr(config, key) < had[key]
    ]
    if set(had["optimizers"]) - {*config.optimizers, START}:
        needed.append(f"--optimizers {','.join(dict.fromkeys([*had['optimizers'], *config.optimizers]))}")
    if needed:
        raise InputError(f"{config.out} holds results that this would drop: give {' '.join(needed)}, or another --out")
