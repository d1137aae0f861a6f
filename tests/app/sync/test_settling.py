"""A file is opened only once it has stopped changing, whatever its file server's clock says."""

import time
from types import SimpleNamespace

import pytest

from app.sync import quiet_period
from index.records.file_versions import Version
from index.records.watched_files import File

SKEWS = [0, -2.5, -3600, -1e9, 2.5, 3600]


class Share:
    """Scans of files whose times come from a clock that is `skew` seconds ahead of ours."""

    def __init__(self, monkeypatch, skew):
        self.now, self._skew, self._files = time.time(), skew, {}
        self._settling = quiet_period.Settling()
        monkeypatch.setattr(quiet_period, "SECONDS", 2.0)
        monkeypatch.setattr(
            quiet_period, "time", SimpleNamespace(time=lambda: self.now, monotonic=lambda: self.now)
        )

    def write(self, path, *, age=0, mount=0):
        changed = int((self.now + self._skew - age) * 1e9)
        self._files[path] = File(None, 1, path, Version(1, changed, changed, 1), mount)

    def scan(self, *, after=0):
        """The paths that have settled."""
        self.now += after
        self._settling.begin()
        doubtful = [file for file in self._files.values() if not self._settling.has_settled(file)]
        return self._files.keys() - {file.path for file in doubtful if not self._settling.has_settled(file)}


@pytest.mark.parametrize("skew", SKEWS)
def test_a_file_that_is_being_copied_waits_until_it_rests(monkeypatch, skew):
    share = Share(monkeypatch, skew)
    for _ in range(6):
        share.write("/film.mp4")
        assert share.scan(after=1) == set()
    assert share.scan(after=1.5) == set()
    assert share.scan(after=1) == {"/film.mp4"}
    assert share.scan(after=0.5) == {"/film.mp4"}  # As when a move has kept it waiting for another file.


@pytest.mark.parametrize("skew", SKEWS)
def test_a_first_scan_takes_old_files_at_once_but_the_newest(monkeypatch, skew):
    share = Share(monkeypatch, skew)
    for day in (9, 8, 7):
        share.write(f"/{day}.jpg", age=day * 86400)
    assert share.scan() == {"/9.jpg", "/8.jpg"}
    assert "/7.jpg" in share.scan(after=2)


def test_one_mounts_clock_says_nothing_of_anothers(monkeypatch):
    share = Share(monkeypatch, 0)
    share.write("/a.txt")
    share.write("/nas/film.mp4", age=60, mount=4)
    assert share.scan() == set()
