-- Format 2: a part is stored before its vector, and the parts that lack something are the queue.
-- What needs more than SQL is left in format_1_work, for index/storage/format_1.py.

CREATE TABLE format_1_work AS
    SELECT job, position, request_index, collection, id, expected_parts, metadata, draft AS content
    FROM job_items WHERE state = 'pending';
DROP TABLE job_originals;

ALTER TABLE collections RENAME COLUMN part_count TO vector_count;
ALTER TABLE vectors RENAME COLUMN label TO key;

ALTER TABLE items RENAME TO old_items;
CREATE TABLE items (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL,
    id TEXT NOT NULL,
    digest TEXT NOT NULL,
    title TEXT,
    metadata TEXT NOT NULL,
    patch TEXT,
    source TEXT NOT NULL,
    error TEXT,
    text TEXT,  -- Last, so that reading the other columns does not page through a long one.
    UNIQUE (collection, id)
);
UPDATE sqlite_sequence SET name = 'items' WHERE name = 'old_items';
INSERT INTO items SELECT key, collection, id, digest, title, metadata, NULL, source, NULL, text FROM old_items;

ALTER TABLE parts RENAME TO old_parts;
CREATE TABLE parts (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL,
    item INTEGER NOT NULL,
    number INTEGER NOT NULL,
    modality INTEGER NOT NULL,
    stage INTEGER NOT NULL,
    job INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    input BLOB,
    vector INTEGER,
    medium INTEGER,
    span TEXT,
    text TEXT
);
UPDATE sqlite_sequence SET name = 'parts' WHERE name = 'old_parts';
-- From here on, only a text part leaves out a text that is all of its item's.
INSERT INTO parts
    SELECT label, old_parts.collection, item, number, modality, 0, 0, 0, NULL, label, medium, span,
        CASE WHEN modality != 0 AND span IS NULL AND part_count = 1
        THEN coalesce(old_parts.text, old_items.text) ELSE old_parts.text END
    FROM old_parts LEFT JOIN old_items ON old_items.key = item;
DROP TABLE old_parts;
DROP TABLE old_items;

CREATE INDEX long_texts ON items (digest) WHERE length(text) > 256;
CREATE INDEX patched_items ON items (collection) WHERE patch IS NOT NULL;
CREATE INDEX parts_by_item ON parts (item, collection, number);
CREATE INDEX parts_by_collection ON parts (collection, key, item, modality, vector);
CREATE INDEX parts_by_input ON parts (input, vector) WHERE input IS NOT NULL;
CREATE INDEX unfinished_parts ON parts (collection, stage, job, modality) WHERE stage != 0;
CREATE INDEX unfinished_parts_by_item ON parts (item, collection, stage) WHERE stage != 0;

-- Totals of the unfinished parts, so that progress costs the same at any size. Only the triggers write it.
CREATE TABLE queues (
    collection INTEGER NOT NULL,
    stage INTEGER NOT NULL,
    job INTEGER NOT NULL,
    modality INTEGER NOT NULL,
    parts INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    PRIMARY KEY (collection, stage, job, modality)
) WITHOUT ROWID;

CREATE TRIGGER part_inserted AFTER INSERT ON parts WHEN new.stage != 0 BEGIN
    INSERT INTO queues VALUES (new.collection, new.stage, new.job, new.modality, 1, new.tokens)
    ON CONFLICT (collection, stage, job, modality) DO UPDATE SET parts = parts + 1, tokens = tokens + new.tokens;
END;

CREATE TRIGGER part_deleted AFTER DELETE ON parts WHEN old.stage != 0 BEGIN
    UPDATE queues SET parts = parts - 1, tokens = tokens - old.tokens
    WHERE (collection, stage, job, modality) = (old.collection, old.stage, old.job, old.modality);
END;

CREATE TRIGGER part_updated AFTER UPDATE OF collection, stage, job ON parts WHEN old.stage != 0 OR new.stage != 0 BEGIN
    UPDATE queues SET parts = parts - 1, tokens = tokens - old.tokens
    WHERE (collection, stage, job, modality) = (old.collection, old.stage, old.job, old.modality);
    INSERT INTO queues SELECT new.collection, new.stage, new.job, new.modality, 1, new.tokens WHERE new.stage != 0
    ON CONFLICT (collection, stage, job, modality) DO UPDATE SET parts = parts + 1, tokens = tokens + new.tokens;
END;

CREATE TRIGGER queue_emptied AFTER UPDATE ON queues WHEN new.parts = 0 BEGIN
    DELETE FROM queues WHERE (collection, stage, job, modality) = (new.collection, new.stage, new.job, new.modality);
END;

ALTER TABLE jobs ADD COLUMN text_only INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN finish_order INTEGER;
UPDATE jobs SET finish_order = key WHERE status NOT IN ('queued', 'running');

ALTER TABLE job_items RENAME TO old_job_items;
CREATE TABLE job_items (
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    request_index INTEGER NOT NULL,
    id TEXT,
    item INTEGER,
    is_new INTEGER NOT NULL,
    state TEXT NOT NULL,
    message TEXT,
    PRIMARY KEY (job, position)
) WITHOUT ROWID;
INSERT INTO job_items
    SELECT job, position, request_index, id, NULL, 0, state, message
    FROM old_job_items WHERE state IN ('stored', 'failed');
DROP TABLE old_job_items;
CREATE INDEX pending_job_items ON job_items (job) WHERE state = 'pending';
CREATE INDEX pending_job_items_by_item ON job_items (item) WHERE state = 'pending';
CREATE INDEX failed_job_items ON job_items (job) WHERE state = 'failed';

CREATE INDEX job_vectors_by_input ON job_vectors (input);
