"""Downloads files into the hub's cache, and resumes where an earlier try stopped.

huggingface_hub writes each try to a file with a new random name. It never resumes from such a file, and a killed process
leaves it behind. So large files are fetched here, and huggingface_hub then links them into its cache.
"""

import hashlib
import logging
import re
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import huggingface_hub as hub
from filelock import BaseFileLock, FileLock, Timeout
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    disable_progress_bars,
    hf_raise_for_status,
)

from app.models.embedder.download_progress import Download, Steps
from app.models.embedder.hub_cache import cached_file, cached_folder, model_folder, stored_bytes
from app.models.embedder.hub_secrets import censor_hub_log

log = logging.getLogger(__name__)

_TRIES = 5  # The download fails after this many tries in a row that bring no new bytes.
_SECONDS_BETWEEN_TRIES = 2
_SECONDS_BETWEEN_LOOKS = 0.5


def download_files(model: str, role: str, names: Sequence[str], revision: str | None) -> Steps:
    """Fetches the files that the cache lacks."""
    censor_hub_log()
    disable_progress_bars("huggingface_hub")  # They would garble crossfind's own progress bar.
    # Without a pinned revision, the model may have changed since its other files were fetched.
    missing = [name for name in names if not (revision and cached_file(model, name, revision))]
    plans = [hub.hf_hub_download(model, name, revision=revision, dry_run=True) for name in missing]
    done, total = 0, sum(plan.file_size or 0 for plan in plans)
    for name, plan in zip(missing, plans, strict=True):
        yield Download(model, role, done, total)
        if plan.will_download:
            with closing(
                _download_blob(model, hub.hf_hub_url(model, name, revision=plan.commit_hash))
            ) as lengths:
                for length in lengths:
                    yield Download(model, role, min(done + length, total), total)
        hub.hf_hub_download(model, name, revision=revision)
        done += plan.file_size or 0
        yield Download(model, role, done, total)
    if not cached_folder(model, names, revision):
        raise OSError("the model changed on the hub during the download")


def _download_blob(model: str, url: str) -> Generator[int, None, None]:
    """Yields the file's length as it grows."""
    remote = hub.get_hf_file_metadata(url, retry_on_errors=True)
    if not (remote.etag and remote.size and re.fullmatch("[0-9a-f]+", remote.etag)):
        return
    folder = model_folder(model)
    blob = folder / "blobs" / remote.etag
    lock_file = folder.parent / ".locks" / folder.name / f"{remote.etag}.lock"
    for path in (blob, lock_file):
        path.parent.mkdir(parents=True, exist_ok=True)
    # This is huggingface_hub's own lock, so while it is held no other process writes this blob's partial files.
    lock = FileLock(lock_file, mode=0o664)
    yield from _acquire(lock, blob)
    try:
        partial = _keep_longest_partial(blob)
        # A large file's ETag is its SHA-256. Other files are not resumed, as they could not be verified.
        if len(remote.etag) == 64 and not blob.exists():
            yield from _complete(partial, url, remote.size, remote.etag)
            partial.replace(blob)
        partial.unlink(missing_ok=True)
    finally:
        lock.release()


def _acquire(lock: BaseFileLock, blob: Path) -> Iterator[int]:
    """While another process has the lock, yields how much of the file that process has."""
    while True:
        with suppress(Timeout):
            lock.acquire(timeout=_SECONDS_BETWEEN_LOOKS)
            return
        yield stored_bytes(blob.parent.glob(f"{blob.name}*"))


def _keep_longest_partial(blob: Path) -> Path:
    partial = blob.with_name(f"{blob.name}.incomplete")
    partial.touch()
    *shorter, longest = sorted(blob.parent.glob(f"{blob.name}*.incomplete"), key=_length)
    for path in shorter:
        path.unlink()
    return longest.replace(partial)


def _length(path: Path) -> int:
    return path.stat().st_size


def _complete(partial: Path, url: str, size: int, sha256: str) -> Iterator[int]:
    if resumed := _length(partial):
        log.info("Resuming at %d of %d MB", resumed // 10**6, size // 10**6)
    yield from _fill(partial, url, size)
    with partial.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
            return
    if not resumed:
        partial.unlink()
        raise OSError("the file that arrived does not match its checksum")
    log.warning("The resumed file does not match its checksum. Downloading all of it.")
    partial.write_bytes(b"")
    yield from _complete(partial, url, size, sha256)


def _fill(partial: Path, url: str, size: int) -> Iterator[int]:
    furthest, tries = _length(partial), 0
    while _length(partial) < size:
        try:
            yield from _append(partial, url, size)
            failure: Exception = OSError("the server sent only a part of the file")
        except HfHubHTTPError as error:
            if error.response.status_code < 500 and error.response.status_code not in (408, 429):
                raise
            failure = error
        except OSError:  # A disk error. The HTTP client's errors are of other classes.
            raise
        except Exception as error:
            failure = error
        if _length(partial) > furthest:
            furthest, tries = _length(partial), 0
        elif (tries := tries + 1) == _TRIES:
            raise failure
        else:
            time.sleep(_SECONDS_BETWEEN_TRIES)


def _append(partial: Path, url: str, size: int) -> Iterator[int]:
    location = hub.get_hf_file_metadata(url).location  # Asked each time, as a signed address expires.
    is_hub = urlsplit(location)[:2] in (urlsplit(url)[:2], urlsplit(constants.HUGGINGFACE_CO_URL_HOME)[:2])
    headers = build_hf_headers(token=None if is_hub else False)
    headers |= {"Range": f"bytes={_length(partial)}-", "Accept-Encoding": "identity"}
    with hub.get_session().stream(
        "GET", location, headers=headers, follow_redirects=True, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
    ) as reply:
        hf_raise_for_status(reply)
        with partial.open("ab" if reply.status_code == 206 else "wb") as file:  # A server may ignore Range.
            for chunk in reply.iter_bytes():
                file.write(chunk)
                file.flush()
                yield file.tell()
                if file.tell() > size:
                    return
