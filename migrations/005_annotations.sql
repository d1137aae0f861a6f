-- Words that are recognised in pictures and sound, or given by the user; members of archives; a new keyword index.

ALTER TABLE parts ADD COLUMN text_source TEXT;
ALTER TABLE parts ADD COLUMN is_repeat INTEGER NOT NULL DEFAULT 0;

CREATE TABLE annotations (
    item INTEGER PRIMARY KEY,
    words TEXT NOT NULL
);

CREATE TABLE unannotated (
    item INTEGER NOT NULL,
    task INTEGER NOT NULL,
    collection INTEGER NOT NULL,
    parts INTEGER NOT NULL,
    error TEXT,
    PRIMARY KEY (item, task)
) WITHOUT ROWID;
CREATE INDEX waiting_annotations ON unannotated (collection, task, item, parts) WHERE error IS NULL;

CREATE INDEX watched_members ON items (json_extract(source, '$.media[0].sha256'))
    WHERE instr(source, '"archive":');

-- Files that were skipped or failed may be of a kind that is read now.
UPDATE files SET state = 0, error = NULL WHERE state IN (2, 3);

-- For index/keywords/keyword_rebuild.py, which needs more than SQL.
CREATE TABLE stale_keywords AS SELECT key AS collection FROM collections;
