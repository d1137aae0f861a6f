-- A file's version can be stored while hidden, so that all its items appear, or give way, in one short transaction.

CREATE TABLE hidden_versions (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL,
    state TEXT NOT NULL,  -- index/records/hidden_versions.py lists the values.
    job INTEGER NOT NULL,
    folder INTEGER NOT NULL,
    source INTEGER,
    undo BLOB
);
CREATE INDEX hidden_versions_by_state ON hidden_versions (state, source);

-- New columns would lie after `text`, so the table is made anew.
ALTER TABLE items RENAME TO old_items;
CREATE TABLE items (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL,
    id TEXT NOT NULL,
    hidden INTEGER NOT NULL,  -- The key of its hidden version, or 0 for an item that can be found.
    source INTEGER,
    revision INTEGER NOT NULL,
    digest TEXT NOT NULL,
    title TEXT,
    metadata TEXT NOT NULL,
    origin TEXT NOT NULL,
    text TEXT,  -- Last, so that reading the other columns does not page through a long one.
    UNIQUE (collection, hidden, id)
);
UPDATE sqlite_sequence SET name = 'items' WHERE name = 'old_items';
INSERT INTO items SELECT key, collection, id, 0, source, revision, digest, title, metadata, origin, text FROM old_items;
DROP TABLE old_items;
CREATE INDEX items_by_source ON items (source, hidden) WHERE source IS NOT NULL;
CREATE INDEX long_texts ON items (digest) WHERE length(text) > 256;
CREATE INDEX watched_members ON items (json_extract(origin, '$.media[0].sha256')) WHERE instr(origin, '"archive":');

CREATE TRIGGER metadata_changed AFTER UPDATE OF metadata ON items BEGIN
    INSERT INTO metadata_versions VALUES (new.collection, 1) ON CONFLICT (collection) DO UPDATE SET version = version + 1;
END;
