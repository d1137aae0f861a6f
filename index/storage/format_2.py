"""Creates sources for the items of a format 1 or 2 database or export, and extracts the user's edits from the items.

Those formats identified a file only by patterns in its items' ids and in `_file`. An item whose file is in doubt is not
grouped with any other.
"""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import structs

from index.contract import id_of
from index.records import catalog, edits, outdated_files, row_keys, sources
from index.records.edits import Edit, FileEdits
from index.records.inputs import Content
from index.records.outdated_files import Outdated
from index.records.snapshot import corrections_of
from index.records.types import Corrections, Item, Metadata, Origin, is_default_id, own_metadata
from index.storage.database import LISTED, Connection, listed, scalar


def has_work(db: Connection) -> bool:
    return bool(scalar(db, "SELECT 1 FROM sqlite_master WHERE name = 'format_2_patches'"))


def finish_upgrade(db: Connection) -> None:
    for key, directory, name in db.execute("SELECT key, directory, name FROM sources").fetchall():
        if not (directory + name).isascii():
            path = os.fsdecode(b"%b/%b" % (directory, name))
            db.execute("UPDATE sources SET id = ? WHERE key = ?", (id_of(path), key))
    patches = {key: msgspec.json.decode(patch) for key, patch in db.execute("SELECT * FROM format_2_patches")}
    sql = """SELECT key FROM items WHERE collection = ? AND (instr(metadata, '"_file":') OR instr(origin, '"filename":'))"""
    for collection in catalog.every(db):
        assign_sources(db, collection.name, [key for (key,) in db.execute(sql, (collection.key,))], patches)
    db.execute("DROP TABLE format_2_patches")


def assign_sources(
    db: Connection, collection: str, keys: Sequence[int], patches: Mapping[int, Metadata]
) -> None:
    """`patches` has what the user changed in the metadata of tables' rows."""
    for source_id, own in _by_source(db, keys, patches).items():
        first = next(edits.items_of(db, own[:1], text=False))
        is_whole_file = first.origin.is_file and not first.origin.inside
        sha256 = first.origin.media[0].sha256 if is_whole_file else _hash_in(first)
        source = sources.put_upload(db, collection, source_id, sha256)
        db.execute(f"UPDATE items SET source = ? WHERE key IN {LISTED}", (source, listed(own)))
        edits.store(db, source, _edits_of(db, own, patches))
        outdated_files.mark(db, [source], Outdated.DUE)


def _hash_in(item: Item) -> str | None:
    sha256 = item.about.get("sha256")
    return sha256 if isinstance(sha256, str) and is_default_id(sha256) else None


def _is_row(item: Item) -> bool:
    return item.row_number is not None and not item.origin.given_vector


def _named_source(item: Item) -> str | None:
    """Returns the id that the item's file was sent with, or the file's path. None if the item reveals neither."""
    origin, path = item.origin, item.about.get("path")
    if not origin.inside and (origin.is_file or origin.name_only):
        return item.id
    ending = "".join(f"#{name}" for name in origin.inside) + f"#{row_keys.place(item)}" * _is_row(item)
    if ending and item.id.endswith(ending):
        return item.id.removesuffix(ending)
    # The item is from a watched file, and either the user has changed its `_file` or its table has an id column.
    if origin.folders is not None:
        return path if isinstance(path, str) else item.id.rpartition("#")[0] or None
    return None


def _by_source(db: Connection, keys: Sequence[int], patches: Mapping[int, Metadata]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = defaultdict(list)
    # Rows and members whose ids do not name their file, grouped by what their `_file` says about that file.
    groups: dict[str, list[tuple[int, int]]] = defaultdict(list)
    paths: dict[str, str] = {}
    messages: dict[str, list[str]] = defaultdict(list)
    for key, item in zip(keys, edits.items_of(db, keys, text=False), strict=True):
        about = item.about
        name = about.get("archive" if item.origin.inside else "name")
        group = catalog.as_json([name, about.get("folder"), about.get("path"), about.get("sha256")])
        if (source_id := _named_source(item)) is not None:
            found[source_id].append(key)
            if source_id == item.id and is_default_id(item.id) and "sender" in about:
                messages[group].append(source_id)
        elif item.origin.inside or _is_row(item):
            groups[group].append((key, hash((item.origin.inside, row_keys.place(item)))))
            if isinstance(path := about.get("path"), str) and "id_field" in about:
                paths[group] = path
    for group, members in groups.items():
        uses = Counter(place for _, place in members)
        # A note that was given a watched row's metadata names a file that already has its items, and must not join that file.
        is_clear = max(uses.values()) == 1 and (group in paths or msgspec.json.decode(group)[2] is None)
        if is_clear and paths.get(group) not in found:
            only_message = messages[group][0] if len(messages[group]) == 1 else None
            source_id = paths.get(group) or only_message or _new_id(group, members[0][0])
            found[source_id] += [key for key, _ in members]
            continue
        alone = [key for key, _ in members]
        for key, item in zip(alone, edits.items_of(db, alone, text=False), strict=True):
            if key in patches or item.title or item.origin.inside:
                found[item.id].append(key)
    return found


def _new_id(group: str, first_item: int) -> str:
    return hashlib.sha256(f"{group}{first_item}".encode()).hexdigest()


def _edits_of(db: Connection, keys: Sequence[int], patches: Mapping[int, Metadata]) -> FileEdits:
    """Derives a source's edits from its items.

    A file's metadata may have come from the upload or from a later edit, so all of it is kept as an edit.
    """
    found, sheets = list[Edit](), defaultdict(list)
    corrections = corrections_of(db, keys)
    for key, item in zip(keys, edits.items_of(db, keys, text=False), strict=True):
        if _is_row(item):
            sheets[item.origin.inside, str(item.about.get("sheet"))].append(key)
            continue
        words = corrections.get(key, Corrections())
        title = _sent_title(item) if words.title is None else words.title
        words = structs.replace(words, title=None)
        by_content = {m.sha256: words for m in item.origin.media if words != Corrections()}
        found.append(Edit(item.origin.inside, None, title, own_metadata(item), by_content))
    for rows in sheets.values():
        found += _edits_of_rows(db, rows, patches)
    return FileEdits(edits=tuple(found))


def _sent_title(item: Item) -> str | None:
    """Returns the title that the client sent, or None if the title was read from the document."""
    origin = item.origin
    sent = Content(item.title, origin=Origin(origin.media, origin.filename, origin.segments))
    return item.title if sent.digest() == item.digest else None


def _edits_of_rows(db: Connection, keys: Sequence[int], patches: Mapping[int, Metadata]) -> Iterable[Edit]:
    """Derives the edits of one sheet's rows.

    In a table with no text column, a row whose text does not list its cells has been corrected. Format 1 kept no patches, so
    any field that only some rows have may be the user's.
    """
    listing, uses, listed_names = 0, Counter[str](), set[str]()
    for row in edits.items_of(db, keys):
        listing += row_keys.has_whole_row_text(row)
        uses.update(row.metadata.keys())
        listed_names.update(_listed_cells(row))
    is_whole, columns = 2 * listing >= len(keys), None
    sent = {name for name in uses if is_whole and uses[name] == len(keys) and name not in listed_names}
    for key, row in zip(keys, edits.items_of(db, keys), strict=True):
        is_corrected = is_whole and not row_keys.has_whole_row_text(row)
        patch, listed_cells = patches.get(key, {}), _listed_cells(row)
        unsure = {
            name: value
            for name, value in row.metadata.items()
            if uses[name] < len(keys) and name not in patch and name not in listed_cells
        }
        if key in patches or row.title is not None or is_corrected or unsure:
            columns = row_keys.unique_columns(edits.items_of(db, keys), ()) if columns is None else columns
            row_key = row_keys.key_of(row, columns, {*sent, *(patch or unsure)}, is_whole)
            corrected = {row_key.text: Corrections(text=row.text)} if is_corrected else {}
            yield Edit(row.origin.inside, row_key, row.title, patch, corrected, unsure=unsure)


def _listed_cells(row: Item) -> set[str]:
    lines = f"\n{row.text}"
    return {name for name in row.metadata if f"\n{name}: " in lines}
