"""How well a local judge ranks training items, with the reply's form and with a sentence to complete.

Run as: python -m salf.experiments.benchmarks.openings DATA [--model NAME] [--items N]
"""

import argparse
from pathlib import Path

import dspy

from salf.data.reading import read_items
from salf.data.splits import balanced_sample
from salf.models.options import DEFAULT_MODEL
from salf.models.replies import with_opening
from salf.models.roles import language_model
from salf.optimizers.examiner import Examiner
from salf.optimizers.racing import placements
from salf.programs.direct import DirectDetector
from salf.programs.prompts import with_rules

FILES = ("politifact/train.jsonl.gz", "gossipcop/train.jsonl.gz", "constraint/Constraint_Train.csv")
RULES = ("Sensational claims and rumours are fake.", "Official reports are real.")
READ_WORDS = 40
SEED = 11
"""Another sample than those on which the sentence was chosen."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--items", type=int, default=64)
    args = parser.parse_args()
    sentence, form = DirectDetector(READ_WORDS), DirectDetector(READ_WORDS)
    form.judge.signature = with_opening(form.judge.signature, "")
    programs = [form, with_rules(form, RULES), sentence, with_rules(sentence, RULES)]
    print("AUC | form | with rules | sentence | with rules")
    with dspy.context(lm=language_model(args.model), num_threads=16):
        for file in FILES:
            items = balanced_sample(read_items(args.data / file), args.items, SEED)
            print(
                file, *(f"{placements(Examiner(), one, items).mean():.2f}" for one in programs), sep=" | ", flush=True
            )


if __name__ == "__main__":
    main()
