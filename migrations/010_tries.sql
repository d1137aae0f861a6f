-- A try is counted before it begins, so that an input that kills the server is known at the next start.

CREATE TABLE tries (
    work TEXT NOT NULL,
    key INTEGER NOT NULL,  -- Of a part, an item or a source, as index/queue/tries.py says for each kind of work.
    count INTEGER NOT NULL,
    PRIMARY KEY (work, key)
) WITHOUT ROWID;

-- Counts the changes to stored items' metadata, so that a filter's matches can be remembered between pages.
CREATE TABLE metadata_versions (
    collection INTEGER PRIMARY KEY,
    version INTEGER NOT NULL
);
CREATE TRIGGER metadata_changed AFTER UPDATE OF metadata ON items BEGIN
    INSERT INTO metadata_versions VALUES (new.collection, 1) ON CONFLICT (collection) DO UPDATE SET version = version + 1;
END;
