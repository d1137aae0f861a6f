-- Format 3: suspended keys, a batch's own list of files, and what earlier releases left undone.

ALTER TABLE keys ADD COLUMN is_suspended INTEGER NOT NULL DEFAULT 0;

-- A file may be attached again, so it can be in several batches. `outcome` is set if it failed or was cancelled in this one.
CREATE TABLE store_batch_files (
    batch TEXT NOT NULL,
    file TEXT NOT NULL,
    outcome TEXT,
    error TEXT,
    PRIMARY KEY (batch, file)
) WITHOUT ROWID;
INSERT INTO store_batch_files SELECT batch, file, outcome, error FROM store_files WHERE batch IS NOT NULL;
ALTER TABLE store_files DROP COLUMN batch;

-- Deleting a collection left its jobs, and with them the names of its files.
DELETE FROM jobs WHERE status NOT IN ('queued', 'running') AND collection NOT IN (SELECT name FROM collections);
DELETE FROM job_items WHERE job NOT IN (SELECT key FROM jobs);
-- The next scrub takes deleted items out of the other jobs.
UPDATE collections SET needs_scrub = 1;

-- A collection from format 1 has no `ocr` or `transcribe`, which now means on. Tasks 1 and 2 are also their parts' modalities.
INSERT OR IGNORE INTO unannotated
    SELECT item, modality, collection, count(*), NULL FROM parts JOIN collections ON collections.key = collection
    WHERE number >= 0 AND name NOT LIKE '.%' AND modality IN (1, 2)
        AND json_type(settings, CASE modality WHEN 1 THEN '$.ocr' ELSE '$.transcribe' END) IS NULL
        AND item IN (SELECT item FROM originals)
    GROUP BY item, modality;

-- Symbols that are newer than SQLite's Unicode tables were indexed as part of the word beside them.
DROP TABLE IF EXISTS stale_keywords;
CREATE TABLE stale_keywords AS SELECT key AS collection FROM collections;
