"""Opens the simulated card in a child process, and adds to its events what only that process can see."""

from collections import deque

from app.models.embedder.devices.card_access import Turns
from app.models.embedder.interface import Lane
from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions


def load_watched(assets):
    """The event "line" is a call that wants its turn on the card, and "abandon" a batch that is told to stop."""
    from axengine import _record

    class Line(deque):
        def append(self, ticket):
            super().append(ticket)
            _record("line")

    make, abandon = Turns.__init__, Lane.abandon

    def make_watched(turns):
        make(turns)
        turns._lines = {urgent: Line() for urgent in turns._lines}

    def abandon_watched(lane):
        abandon(lane)
        _record("abandon")

    Turns.__init__, Lane.abandon = make_watched, abandon_watched
    return load_embedder(ModelOptions(device="axcl", assets=assets))
