"""Downloads a file into the hub's cache, going on from where an earlier try stopped.

huggingface_hub writes each try to a file with a new random name. It never goes on from one, and a process
that is killed leaves its own behind. So large files are fetched here, and the hub then links them in.
"""

import hashlib
import logging
import re
import time
from pathlib import Path
from urllib.parse import urlsplit

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import WeakFileLock, build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]
from tqdm import tqdm

log = logging.getLogger(__name__)

_TRIES = 5  # In a row that bring nothing new.
_SECONDS_BETWEEN_TRIES = 2


def download_file(model: str, name: str, revision: str | None) -> str:
    """The file's path in the cache."""
    planned = hub.hf_hub_download(model, name, revision=revision, dry_run=True)
    url = hub.hf_hub_url(model, name, revision=planned.commit_hash)
    if planned.will_download:
        remote = hub.get_hf_file_metadata(url, retry_on_errors=True)
        if remote.etag and remote.size and re.fullmatch("[0-9a-f]+", remote.etag):
            cache, folder = Path(constants.HF_HUB_CACHE), repo_folder_name(repo_id=model, repo_type="model")
            blob, lock = (
                cache / folder / "blobs" / remote.etag,
                cache / ".locks" / folder / f"{remote.etag}.lock",
            )
            for path in (blob, lock):
                path.parent.mkdir(parents=True, exist_ok=True)
            with WeakFileLock(lock):  # The hub's own lock, so no partial file here is being written.
                partial = _keep_longest_partial(blob)
                # A large file's tag is its SHA-256. Without one, a resumed file could not be verified.
                if len(remote.etag) == 64 and not blob.exists():
                    _complete(partial, url, remote.size, remote.etag)
                    partial.replace(blob)
                partial.unlink(missing_ok=True)
    return hub.hf_hub_download(model, name, revision=revision)


def _keep_longest_partial(blob: Path) -> Path:
    partial = blob.with_name(f"{blob.name}.incomplete")
    partial.touch()
    *shorter, longest = sorted(blob.parent.glob(f"{blob.name}*.incomplete"), key=_length)
    for path in shorter:
        path.unlink()
    return longest.replace(partial)


def _length(path: Path) -> int:
    return path.stat().st_size


def _complete(partial: Path, url: str, size: int, sha256: str) -> None:
    if resumed := _length(partial):
        log.info("Resuming at %d of %d MB", resumed // 10**6, size // 10**6)
    _fill(partial, url, size)
    with partial.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
            return
    if not resumed:
        partial.unlink()
        raise OSError("the file that arrived does not match its checksum")
    log.warning("The resumed file does not match its checksum. Downloading all of it.")
    partial.write_bytes(b"")
    _complete(partial, url, size, sha256)


def _fill(partial: Path, url: str, size: int) -> None:
    furthest, tries = _length(partial), 0
    while _length(partial) < size:
        try:
            _append(partial, url, size)
            failure: Exception = OSError("the server sent only a part of the file")
        except HfHubHTTPError as error:
            if error.response.status_code < 500 and error.response.status_code not in (408, 429):
                raise
            failure = error
        except OSError:  # Of the disk. The HTTP client's errors are of other classes.
            raise
        except Exception as error:
            failure = error
        if _length(partial) > furthest:
            furthest, tries = _length(partial), 0
        elif (tries := tries + 1) == _TRIES:
            raise failure
        else:
            time.sleep(_SECONDS_BETWEEN_TRIES)


def _append(partial: Path, url: str, size: int) -> None:
    location = hub.get_hf_file_metadata(url).location  # Asked each time, as a signed address expires.
    is_hub = urlsplit(location)[:2] in (urlsplit(url)[:2], urlsplit(constants.HUGGINGFACE_CO_URL_HOME)[:2])
    headers = build_hf_headers(token=None if is_hub else False)
    headers |= {"Range": f"bytes={_length(partial)}-", "Accept-Encoding": "identity"}
    with hub.get_session().stream(
        "GET", location, headers=headers, follow_redirects=True, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
    ) as reply:
        hf_raise_for_status(reply)
        with (
            partial.open("ab" if reply.status_code == 206 else "wb") as file,  # A server may ignore Range.
            tqdm(total=size, initial=file.tell(), unit="B", unit_scale=True, disable=None) as bar,
        ):
            for chunk in reply.iter_bytes():
                bar.update(file.write(chunk))
                file.flush()
                if file.tell() > size:
                    return
