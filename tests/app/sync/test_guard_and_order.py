"""The deletion guard and the pairing and ordering of moves, which the watcher and `add --sync` share."""

import random

import pytest

from app.sync.deletion_guard import count_by_folder, doubts
from app.sync.moves import Departure, in_safe_order, pair


@pytest.mark.parametrize(
    ("drive", "folder", "is_empty", "believed"),
    [
        ("same", "/r", True, 2),
        ("same", "/r", False, 2),
        ("same", "/r/sub", True, 20),
        ("unknown", "/r", True, 0),
        ("unknown", "/r", False, 2),
        ("unknown", "/r/sub", True, 2),
        ("unknown", "/r/sub", False, 100),
        ("other", "/r", True, 0),
        ("other", "/r", False, 0),
        ("other", "/r/sub", True, 2),
        ("other", "/r/sub", False, 100),
    ],
)
def test_a_loss_is_believed_up_to_a_bound(drive, folder, is_empty, believed):
    def doubted(count):
        lost = [f"{folder}/{number}" for number in range(count)]
        had = count_by_folder(lost + [f"/r/kept{number}" for number in range(500 * (folder != "/r"))])
        return doubts({"/r"}, lost, had.get, {folder} if is_empty else (), drive)

    assert doubted(believed) == {}
    assert doubted(believed + 1) == {folder: (is_empty, believed + 1, believed + 1)}


def test_a_subfolder_that_was_deleted_from_the_same_drive_is_believed():
    lost = [f"/r/album/{number}" for number in range(500)]
    assert doubts({"/r"}, lost, {"/r": 1000, "/r/album": 500}.get, (), "same") == {}


def test_equal_files_are_paired_by_rank_and_then_by_their_paths():
    old = [Departure("/a/x", "same"), Departure("/b/y", "same"), Departure("/c/z", "same", rank=1)]
    assert pair({"/d/y": "same", "/d/x": "same", "/a/w": "other"}, old) == {"/d/y": "/b/y", "/d/x": "/a/x"}
    assert pair({"/c/z2": "same"}, old[1:]) == {"/c/z2": "/b/y"}
    assert pair(dict.fromkeys(("/1", "/2", "/3"), "same"), old[1:]) == {"/1": "/b/y", "/2": "/c/z"}


@pytest.mark.parametrize("seed", range(20))
def test_no_file_is_overwritten_before_it_has_moved(seed):
    targets = dict(enumerate(random.Random(seed).sample(range(12), 10)))
    arriving = {new: old for old, new in targets.items()}
    paths = {path: path for path in targets}
    for group in in_safe_order(targets, {old: arriving[old] for old in targets if old in arriving}):
        moved = {targets[old]: paths.pop(old) for old in group}
        assert paths.keys().isdisjoint(moved)
        paths |= moved
    assert paths == arriving
