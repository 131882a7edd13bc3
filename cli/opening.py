"""What `detect` and `evaluate` share: their options, and opening the detector."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from salf.cli.flags import add_json, add_settings, given_settings
from salf.cli.output import SIMULATED, say
from salf.data.options import ReadOptions
from salf.models.options import ModelOptions

if TYPE_CHECKING:
    import dspy


class UseOptions(ModelOptions, ReadOptions):
    pass


def add_use_flags(parser: Any) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of a compile, or of `study route`")
    add_json(parser)
    add_settings(parser, UseOptions, skip={"rewriter_model", "teacher_model"})


def use_options(args: argparse.Namespace) -> UseOptions:
    return UseOptions.checked(given_settings(args, UseOptions))


def open_for_use(folder: Path, options: UseOptions, stage: str | None = None) -> dspy.Module:
    from salf.programs.loading import open_detector

    detector, bound = open_detector(folder, options, stage=stage)
    for models in bound:
        if caps := models.describe_caps():
            say(caps)
        if models.simulated:
            say(SIMULATED)
    return detector
