-- docs/storage.md explains these tables. Keys and labels are never reused.

CREATE TABLE secrets (
    name TEXT PRIMARY KEY,
    value BLOB NOT NULL
);

CREATE TABLE collections (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    generation TEXT NOT NULL,
    space TEXT NOT NULL,
    settings TEXT NOT NULL,
    item_count INTEGER NOT NULL DEFAULT 0,
    part_count INTEGER NOT NULL DEFAULT 0,
    version INTEGER NOT NULL DEFAULT 0,
    needs_scrub INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE items (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL,
    id TEXT NOT NULL,
    digest TEXT NOT NULL,
    part_count INTEGER NOT NULL,
    title TEXT,
    metadata TEXT NOT NULL,
    source TEXT NOT NULL,
    text TEXT,  -- Last, so that reading the other columns does not page through a long one.
    UNIQUE (collection, id)
);

CREATE TABLE parts (
    label INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL,
    item INTEGER NOT NULL,
    number INTEGER NOT NULL,
    modality INTEGER NOT NULL,
    medium INTEGER,
    span TEXT,
    text TEXT
);
CREATE INDEX parts_by_item ON parts (item, number);
CREATE INDEX parts_by_collection ON parts (collection, label, item, modality);

CREATE TABLE vectors (
    label INTEGER PRIMARY KEY,
    vector BLOB NOT NULL
);

CREATE TABLE fields (
    collection INTEGER NOT NULL,
    path INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    value NOT NULL,
    in_array INTEGER NOT NULL,
    item INTEGER NOT NULL,
    PRIMARY KEY (collection, path, kind, value, in_array, item)
) WITHOUT ROWID;
CREATE INDEX fields_by_item ON fields (item);

CREATE TABLE originals (
    sha256 TEXT NOT NULL,
    item INTEGER NOT NULL,
    PRIMARY KEY (sha256, item)
) WITHOUT ROWID;
CREATE INDEX originals_by_item ON originals (item);
