-- Watched folders, and what is known of each file in them. Paths and names are the system's bytes.

CREATE TABLE folders (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    collection TEXT NOT NULL,
    path BLOB NOT NULL,
    exclude TEXT NOT NULL,
    allows BLOB,
    identity TEXT
);

CREATE TABLE files (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    folder INTEGER NOT NULL,
    directory BLOB NOT NULL,
    name BLOB NOT NULL,
    size INTEGER NOT NULL,
    modified INTEGER NOT NULL,
    changed INTEGER NOT NULL,
    inode INTEGER NOT NULL,
    mount INTEGER NOT NULL,
    listed INTEGER NOT NULL,
    state INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    sha256 BLOB,
    error TEXT,
    UNIQUE (folder, directory, name)
);
CREATE INDEX files_by_state ON files (folder, state, rank, modified DESC);
CREATE INDEX files_by_size ON files (size, modified);
CREATE INDEX files_by_hash ON files (sha256) WHERE sha256 IS NOT NULL;

CREATE INDEX finished_stubs ON parts (collection, modality) WHERE number < 0 AND stage = 0;
