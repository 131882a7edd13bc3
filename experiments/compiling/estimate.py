"""What a compile would use, from a rehearsal of its full length in which no model is called."""

from salf.experiments.compiling.config import CompileConfig
from salf.experiments.compiling.material import read_sides, starting_detector
from salf.experiments.compiling.run import new_record, optimize_and_test
from salf.models.rehearsal import Estimate, Rehearsal
from salf.models.roles import Models


def estimate_compile(config: CompileConfig) -> Estimate:
    caps = Models(config).describe_caps()
    # No early stop, and no encoder: it changes which items are hard, not how many are read.
    full = config.model_copy(update={"epsilon": -2.0, "encoder": "none", "entailment_model": "none"})
    sides, student = read_sides(full), starting_detector(full)
    rehearsal = Rehearsal(full)
    with rehearsal.models.active():
        optimize_and_test(full, sides, student, new_record(full, sides, "", True), lambda event: None, lambda _: None)
    return rehearsal.estimate(caps)
