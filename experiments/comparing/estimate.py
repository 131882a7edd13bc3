"""What a comparison would use, scoring included, from a rehearsal of two seeds in which no model is called."""

from functools import partial

from salf.experiments.comparing.caps import WholeCap
from salf.experiments.comparing.config import CompareConfig
from salf.experiments.comparing.material import read_ground
from salf.experiments.comparing.run import Comparison
from salf.models.rehearsal import Estimate, Rehearsal
from salf.optimizers.settings import require_optimizers


def estimate_comparison(config: CompareConfig) -> Estimate:
    require_optimizers(*config.optimizers)
    caps = WholeCap.of(config).describe()
    rehearsal = Rehearsal(config)
    with rehearsal.models.active():
        comparison = Comparison(config, read_ground(config), rehearsal.models, lambda message: None)
        play = partial(comparison.play_seed, comparison.prepare(), dict.fromkeys(config.optimizers))
        play(config.seed)
        # Later seeds cost less than the first, whose verdicts and rewrites they reuse.
        if config.seeds > 1:
            with rehearsal.repeated(config.seeds - 1):
                play(config.seed + 1)
    return rehearsal.estimate(caps)
