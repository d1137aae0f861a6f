-- All background work is in one table, and each state has a column of its own.

CREATE TABLE queue (
    key INTEGER PRIMARY KEY,  -- The part's key. Annotation is work on a whole item, and takes an unused key from `parts`.
    collection INTEGER NOT NULL,
    stage INTEGER NOT NULL,
    job INTEGER NOT NULL,
    folder INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    modality INTEGER NOT NULL,
    item INTEGER NOT NULL,
    parts INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    error TEXT  -- Work that has failed waits for a retry.
);
CREATE INDEX queue_by_item ON queue (item, collection, stage);
CREATE INDEX waiting_work ON queue (collection, stage, job, folder, lane, modality) WHERE error IS NULL;
CREATE INDEX failed_work ON queue (collection, stage, item) WHERE error IS NOT NULL;

-- The totals of the waiting work, so that progress costs the same at any size. Only the triggers write them.
CREATE TABLE queue_totals (
    collection INTEGER NOT NULL,
    stage INTEGER NOT NULL,
    job INTEGER NOT NULL,
    folder INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    modality INTEGER NOT NULL,
    parts INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    PRIMARY KEY (collection, stage, job, folder, lane, modality)
) WITHOUT ROWID;

DROP TRIGGER queue_emptied;
CREATE TRIGGER work_added AFTER INSERT ON queue WHEN new.error IS NULL BEGIN
    INSERT INTO queue_totals VALUES (new.collection, new.stage, new.job, new.folder, new.lane, new.modality, new.parts, new.tokens)
    ON CONFLICT DO UPDATE SET parts = parts + new.parts, tokens = tokens + new.tokens;
END;
CREATE TRIGGER work_removed AFTER DELETE ON queue WHEN old.error IS NULL BEGIN
    UPDATE queue_totals SET parts = parts - old.parts, tokens = tokens - old.tokens
    WHERE (collection, stage, job, folder, lane, modality) = (old.collection, old.stage, old.job, old.folder, old.lane, old.modality);
END;
CREATE TRIGGER work_changed AFTER UPDATE OF collection, job, folder, lane, parts, error ON queue BEGIN
    UPDATE queue_totals SET parts = parts - old.parts, tokens = tokens - old.tokens WHERE old.error IS NULL
    AND (collection, stage, job, folder, lane, modality) = (old.collection, old.stage, old.job, old.folder, old.lane, old.modality);
    INSERT INTO queue_totals SELECT new.collection, new.stage, new.job, new.folder, new.lane, new.modality, new.parts, new.tokens
    WHERE new.error IS NULL ON CONFLICT DO UPDATE SET parts = parts + new.parts, tokens = tokens + new.tokens;
END;
CREATE TRIGGER queue_emptied AFTER UPDATE ON queue_totals WHEN new.parts = 0 BEGIN
    DELETE FROM queue_totals
    WHERE (collection, stage, job, folder, lane, modality) = (new.collection, new.stage, new.job, new.folder, new.lane, new.modality);
END;

-- A failed part had its stage negated, and a watched folder's work had the job -(3 * folder + lane).
INSERT INTO queue
    SELECT key, collection, abs(stage), max(job, 0), max(-job, 0) / 3, max(-job, 0) % 3, modality, item, 1, tokens,
        CASE WHEN stage < 0 THEN coalesce((SELECT error FROM items WHERE items.key = item), 'It could not be read.') END
    FROM parts WHERE stage != 0;
-- Task 0 was taking in subtitles, 1 was OCR, and 2 was speech.
INSERT INTO queue
    SELECT (SELECT seq FROM sqlite_sequence WHERE name = 'parts') + row_number() OVER (ORDER BY item, task), collection,
        CASE task WHEN 0 THEN 6 ELSE task + 3 END, 0, 0, 0, task, item, parts, 0, error
    FROM unannotated;
UPDATE sqlite_sequence SET seq = seq + (SELECT count(*) FROM unannotated) WHERE name = 'parts';
DROP TABLE unannotated;
DELETE FROM tries WHERE work != 'open';

ALTER TABLE parts RENAME TO old_parts;
CREATE TABLE parts (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL,
    item INTEGER NOT NULL,
    number INTEGER,  -- Null for the placeholder of an item that has not been read.
    modality INTEGER NOT NULL,
    input BLOB,
    vector INTEGER,
    medium INTEGER,
    span TEXT,
    text_source TEXT,
    is_repeat INTEGER NOT NULL,
    text TEXT
);
UPDATE sqlite_sequence SET name = 'parts' WHERE name = 'old_parts';
INSERT INTO parts
    SELECT key, collection, item, nullif(number, -1), modality, input, vector, medium, span, text_source, is_repeat, text
    FROM old_parts;
DROP TABLE old_parts;
DROP TABLE queues;
CREATE INDEX parts_by_item ON parts (item, collection, number);
CREATE INDEX parts_by_collection ON parts (collection, key, item, modality, vector);
CREATE INDEX parts_by_input ON parts (input, vector) WHERE input IS NOT NULL;
CREATE INDEX placeholders ON parts (collection, modality) WHERE number IS NULL;

-- A shadow collection had a dot before its name.
ALTER TABLE collections RENAME TO old_collections;
CREATE TABLE collections (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    is_shadow INTEGER NOT NULL,
    generation TEXT NOT NULL,
    space TEXT NOT NULL,
    settings TEXT NOT NULL,
    item_count INTEGER NOT NULL DEFAULT 0,
    vector_count INTEGER NOT NULL DEFAULT 0,
    version INTEGER NOT NULL DEFAULT 0,
    needs_scrub INTEGER NOT NULL DEFAULT 0,
    UNIQUE (name, is_shadow)
);
UPDATE sqlite_sequence SET name = 'collections' WHERE name = 'old_collections';
INSERT INTO collections
    SELECT key, ltrim(name, '.'), name LIKE '.%', generation, space, settings, item_count, vector_count, version, needs_scrub
    FROM old_collections;
DROP TABLE old_collections;
