-- Whether a file was read by a reader that has since improved. index/records/outdated_files.py explains the values.
-- A later improvement needs only a migration that repeats the two updates, for the files that it concerns.

ALTER TABLE sources ADD COLUMN outdated INTEGER NOT NULL DEFAULT 0;
CREATE INDEX outdated_sources ON sources (outdated, key) WHERE outdated != 0;

UPDATE sources SET outdated = 1 WHERE missing_since IS NULL AND coalesce(state, 1) NOT IN (2, 3);
-- A watched file that was skipped or had failed is opened again by its watcher.
UPDATE sources SET state = 0, error = NULL WHERE state IN (2, 3);

-- Persian and Hebrew letters, and digits of other scripts, are folded differently.
DROP TABLE IF EXISTS stale_keywords;
CREATE TABLE stale_keywords AS SELECT key AS collection FROM collections;
