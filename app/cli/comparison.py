"""Hashes the local files, and tells which of them the collection lacks."""

from dataclasses import dataclass
from pathlib import Path

from app.cli.add_report import Report, files_bar
from app.cli.file_walk import Walk
from app.cli.inventory import StoredFile, Version
from app.media.formats import TABLE_SUFFIXES, supported_type
from app.media.secret_files import secret_in
from index.errors import InvalidInput
from index.storage.durable import sha256_of


@dataclass(slots=True, eq=False)
class LocalFile:
    id: str
    path: str
    size: int
    sha256: str
    text_field: str | None = None
    id_field: str | None = None
    keep_metadata_from: str | None = None
    moved_from: str | None = None
    errors: tuple[str, ...] = ()
    withheld: str | None = None  # The kind of secret that the file is, if only its name is to be sent.
    include_secrets: bool = False  # Whether the server is to read members of the file that are secrets.

    @property
    def is_table(self) -> bool:
        return self.path.lower().endswith(TABLE_SUFFIXES)

    @property
    def version(self) -> Version:
        return Version(self.sha256, self.text_field, self.id_field)

    def has_bytes_of(self, stored: StoredFile | None) -> bool:
        return stored is not None and self.sha256 in stored.hashes

    def needs_upload(self, stored: StoredFile, keeps_originals: bool) -> bool:
        is_sound = stored.holds(self.version) and not stored.failed
        is_read_now = not self.withheld and (
            self.id in stored.withheld or (self.include_secrets and stored.withheld)
        )
        # A message with a withheld attachment has no original on purpose.
        lacks_original = keeps_originals and stored.lacks_original and not stored.withheld
        return not is_sound or bool(is_read_now) or lacks_original


def hash_files(
    found: Walk,
    text_field: str | None,
    id_field: str | None,
    largest: int,
    report: Report,
    *,
    include_secrets: bool,
) -> tuple[dict[str, LocalFile], dict[str, int | None]]:
    """Returns the files by id, and the sizes of those that are too large, unsupported or unreadable."""
    files: dict[str, LocalFile] = {}
    unhashed: dict[str, int | None] = {}
    with files_bar("Comparing", len(found.files)) as bar:
        for file_id, path in found.files.items():
            bar.update()
            size = None
            try:
                if (size := Path(path).stat().st_size) <= largest:
                    is_chosen = include_secrets or file_id in found.named_files
                    if not (secret := None if is_chosen else secret_in(Path(path), file_id)):
                        supported_type(Path(path), file_id)
                    file = files[file_id] = LocalFile(file_id, path, size, sha256_of(Path(path)))
                    file.withheld, file.include_secrets = secret, include_secrets
                    if file.is_table:
                        file.text_field, file.id_field = text_field, id_field
                    continue
                cause = f"It has {size:,} bytes, over the limit of {largest:,} (--max-file-bytes)."
            except OSError as error:
                cause = f"{error.strerror}."
            except InvalidInput as error:
                cause = error.message
            report.fail(file_id, cause)
            unhashed[file_id] = size
    return files, unhashed
