"""A saved detector that needs no compile."""

import salf
from salf.programs.cascade import Route
from salf.programs.screen.model import Screen
from support.news import make_items


def save_cascade(folder, model="sim", seed=0):
    """A cascade whose screen settles some items and whose judge reads the others."""
    cascade = salf.Cascade(encoder="none")
    cascade.screen = Screen.fit(make_items(60, seed), encoder="none")
    cascade.routes = [Route(stage="model", low=-1, high=1, weight=0.5, shift=0)]
    salf.save(cascade, folder, model)
    return folder
