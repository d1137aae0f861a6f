"""Works out which stored file each upload was moved from, and which other upload would overwrite that stored file."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from app.cli.comparison import LocalFile
from app.cli.inventory import StoredFile
from app.sync.true_names import folded, is_respelling

# Ways to choose among old paths with the same bytes, best first: the same last three, two or one path components, then the
# same folder, then any path.
_LIKENESSES: tuple[Callable[[list[str]], list[str]], ...] = (
    lambda names: names[-3:],
    lambda names: names[-2:],
    lambda names: names[-1:],
    lambda names: names[:-1],
    lambda names: [],
)


def has_gone(file_id: str) -> bool:
    """Whether the file is known not to exist. This is for files outside the folders that were walked."""
    try:
        Path(file_id).lstat()
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def respellings(named: list[str], old_ids: Iterable[str]) -> dict[str, str]:
    """Finds where old ids begin with another spelling of a named path, such as `photos` for `Photos`.

    Returns a map from each such spelling to the named path.
    """
    by_folded, depths = {folded(path): path for path in named}, {path.count("/") for path in named}
    starts = {"/".join(old_id.split("/")[: depth + 1]) for old_id in old_ids for depth in depths}
    alike = {start: by_folded.get(folded(start), start) for start in starts.difference(named)}
    return {start: path for start, path in alike.items() if is_respelling(start, path)}


def _replaced(uploads: Iterable[LocalFile], stored: dict[str, StoredFile]) -> list[LocalFile]:
    return [file for file in uploads if file.id in stored and not file.has_bytes_of(stored[file.id])]


def _pair(files: list[LocalFile], old_ids: list[str], stored: dict[str, StoredFile]) -> None:
    """Sets each file's `moved_from` to an old id with the same bytes, if there is one. Each old id is used at most once."""
    left = dict.fromkeys(sorted(old_ids, reverse=True))
    for likeness in _LIKENESSES:
        alike = defaultdict(list)
        for old_id in left:
            for sha256 in stored[old_id].hashes:
                alike[sha256, *likeness(old_id.split("/"))].append(old_id)
        for file in files if alike else ():
            candidates = alike.get((file.sha256, *likeness(file.id.split("/"))))
            while candidates and not file.moved_from:
                if (old_id := candidates.pop()) in left:
                    file.moved_from = old_id
                    del left[old_id]


def trace_moves(
    uploads: list[LocalFile], local: dict[str, LocalFile], stored: dict[str, StoredFile], gone: list[str]
) -> None:
    """Sets each upload's `moved_from` and `keep_metadata_from`."""
    replaced = _replaced(uploads, stored)
    changed = replaced + [file for file in uploads if file.id not in stored]
    # Without --sync, a moved file's old item stays. Its newer item has the later metadata, so newer items are paired first.
    outdated = {file.moved_from for file in stored.values()}
    _pair(changed, [old_id for old_id in gone if old_id not in outdated], stored)
    _pair(changed, [old_id for old_id in gone if old_id in outdated], stored)

    # When files are renumbered or swapped, an old path is still there, with another stored file's bytes.
    leaving = {sha256 for old_id in (*gone, *(f.id for f in replaced)) for sha256 in stored[old_id].hashes}
    _pair(changed, [file.id for file in replaced if file.sha256 in leaving], stored)
    # New bytes at an old path normally count as an edit, and the old bytes at another path as a copy. The exception is when
    # the old bytes have replaced another stored file whose bytes are still present: that is a chain of moves.
    present = {file.sha256 for file in local.values()}
    pushed_on = [file for file in replaced if stored[file.id].hashes & present]
    _pair(pushed_on, [file.id for file in replaced if file.sha256 not in leaving], stored)

    moved_away = {file.moved_from for file in uploads}
    for file in uploads:
        file.keep_metadata_from = file.moved_from or (None if file.id in moved_away else file.id)
        if file.has_bytes_of(stored.get(file.id)):
            file.moved_from = stored[file.id].moved_from


def overwritten_by(uploads: list[LocalFile], stored: dict[str, StoredFile]) -> dict[LocalFile, LocalFile]:
    """Maps each upload to the upload that would overwrite the stored file whose vectors and edits the first upload needs."""
    replaced = {file.id: file for file in _replaced(uploads, stored)}
    holders = {sha256: file for file in replaced.values() for sha256 in stored[file.id].hashes}
    found: dict[LocalFile, LocalFile] = {}
    for file in uploads:
        old_id = file.keep_metadata_from if file.keep_metadata_from != file.id else None
        if later := replaced.get(old_id) if old_id else holders.get(file.sha256):
            found[file] = later
    return found
