-- A file is a record that owns its items, and the user's edits are stored beside it.
-- What needs more than SQL is left in format_2_patches, for index/storage/format_2.py.

CREATE TABLE sources (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    collection TEXT NOT NULL,
    id TEXT NOT NULL,
    -- From here to `secrets`, only a watched file has more than `sha256`.
    folder INTEGER,
    directory BLOB,
    name BLOB,
    size INTEGER,
    modified INTEGER,
    changed INTEGER,
    inode INTEGER,
    mount INTEGER,
    listed INTEGER,
    state INTEGER,
    rank INTEGER,
    sha256 BLOB,
    error TEXT,
    secrets INTEGER,
    missing_since REAL,
    sent TEXT,
    UNIQUE (folder, directory, name)
);
-- A name that is not UTF-8 gets its true id in index/storage/format_2.py.
INSERT INTO sources
    SELECT files.key, collection, CAST(directory || '/' || name AS TEXT), folder, directory, name, size, modified, changed,
        inode, mount, listed, state, rank, sha256, error, secrets, NULL, NULL
    FROM files JOIN folders ON folders.key = folder;
DROP TABLE files;
CREATE INDEX sources_by_id ON sources (collection, id);
CREATE INDEX sources_by_state ON sources (folder, state, rank, modified DESC);
CREATE INDEX sources_by_size ON sources (size, modified);
CREATE INDEX sources_by_hash ON sources (sha256) WHERE sha256 IS NOT NULL;
CREATE INDEX sources_by_secrets ON sources (folder, secrets, state) WHERE secrets != 1;
CREATE INDEX missing_sources ON sources (missing_since) WHERE missing_since IS NOT NULL;

CREATE TABLE edits (
    source INTEGER NOT NULL,
    place TEXT NOT NULL,
    waiting_since REAL,
    edit TEXT NOT NULL
);
CREATE INDEX edits_by_place ON edits (source, place);
CREATE INDEX waiting_edits ON edits (waiting_since) WHERE waiting_since IS NOT NULL;

CREATE TABLE format_2_patches AS SELECT key AS item, patch FROM items WHERE patch IS NOT NULL;

ALTER TABLE items RENAME COLUMN source TO origin;
ALTER TABLE items ADD COLUMN source INTEGER;
ALTER TABLE items ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
