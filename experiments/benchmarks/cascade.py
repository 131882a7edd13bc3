"""Score against tokens for a compiled cascade.

    python -m salf.experiments.benchmarks.cascade DIR FILE ITEMS PLOT.svg

It scores the screen, the cascade, the judge alone and the debate on a balanced sample of FILE.
"""

import json
import sys
from pathlib import Path
from statistics import fmean

from salf.data.reading import read_items
from salf.data.splits import balanced_sample
from salf.experiments.reports.charts import new_axes, svg_of
from salf.metrics.intervals import macro_f1_interval
from salf.models.options import ModelOptions
from salf.models.roles import Models
from salf.optimizers.examiner import Examiner
from salf.programs.cascade import Cascade
from salf.programs.storage import read_detector


def main(folder: str, file: str, count: str, plot: str) -> None:
    cascade, model = read_detector(folder)
    assert isinstance(cascade, Cascade)
    items = balanced_sample(read_items(file), int(count))
    screen = cascade.deepcopy()
    screen.routes = []
    examiner = Examiner()
    truth, texts = [item.label for item in items], [item.text for item in items]
    with Models(ModelOptions(model=model)).active():
        verdicts = {
            "screen": examiner.verdicts(screen, texts),
            "cascade": examiner.verdicts(cascade, texts, explain=True),
            "judge alone": examiner.verdicts(cascade.debate, texts, stage="model"),
            "debate": examiner.verdicts(cascade.debate, texts),
        }
    with new_axes(3) as axes:
        for name, given in verdicts.items():
            score = macro_f1_interval(truth, [verdict.label for verdict in given])
            spent = fmean(verdict.get("tokens", 0) for verdict in given)
            print(json.dumps({"detector": name, "tokens_per_item": round(spent), **score.model_dump()}))
            bars = [[score.value - score.low], [score.high - score.value]]
            axes.errorbar([spent], [score.value], yerr=bars, fmt="x" if name == "cascade" else "o", label=name)
        axes.set(xlabel="tokens per item", ylabel="macro-F1", title=f"{model}, {len(items)} items")
        axes.legend()
        Path(plot).write_text(svg_of(axes), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
