"""Installs the simulated `axengine`, for this process and its children, and controls it."""

import json
import os
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

PCIE, ON_CHIP = "AXCLRTExecutionProvider", "AxEngineExecutionProvider"
_MODULES = ("axengine", "axengine._axclrt", "axengine._axe")


class SimulatedCard:
    def __init__(self, folder):
        self._folder = folder
        (folder / "events.jsonl").touch()
        self.set()

    def set(self, **settings):
        """Replaces all settings: `providers` (none is no driver), `cards`, `native_log` and `fault`.

        A call can be "nan" or "hang", a load can "crash" or lack its "context", and "dead" fails both.
        The driver's start can lack a "library", a "symbol" or "cffi", or fail in "init".
        """
        (self._folder / "new.json").write_text(json.dumps(settings))
        (self._folder / "new.json").replace(self._folder / "settings.json")

    def events(self, kind):
        lines = (self._folder / "events.jsonl").read_text().splitlines()
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def graphs(self, kind):
        return [event["graph"] for event in self.events(kind)]

    def resident(self):
        return sorted((Counter(self.graphs("load")) - Counter(self.graphs("unload"))).elements())

    @contextmanager
    def runs(self):
        """A list that holds, afterwards, the graphs that ran meanwhile."""
        ran, before = [], len(self.events("run"))
        yield ran
        ran += self.graphs("run")[before:]


@contextmanager
def simulated_card(folder):
    here = str(Path(__file__).parent)
    card = SimulatedCard(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIMULATED_CARD", str(folder))
        patch.setenv("CROSSFIND_LOCK_FOLDER", str(folder))
        patch.setenv("PYTHONPATH", here, prepend=os.pathsep)
        patch.syspath_prepend(here)
        for name in _MODULES:
            patch.delitem(sys.modules, name, raising=False)
        try:
            yield card
        finally:
            for name in _MODULES:
                sys.modules.pop(name, None)
    assert not card.events("overlap")
