-- What is derived about each item of a file, and laid over its `_file`. index/facts has the rules.

CREATE TABLE facts (
    stamp INTEGER PRIMARY KEY AUTOINCREMENT,  -- New at every change, so that a cache can read only what has changed.
    item INTEGER NOT NULL UNIQUE,
    collection INTEGER NOT NULL,
    first_day INTEGER,
    last_day INTEGER,
    second INTEGER NOT NULL,
    date_source TEXT,
    kind INTEGER NOT NULL,
    companion_of INTEGER,
    facts TEXT NOT NULL
);
CREATE INDEX facts_by_collection ON facts (collection, stamp);
CREATE INDEX companions ON facts (companion_of) WHERE companion_of IS NOT NULL;

-- Pictures, recordings and sidecars that may belong together have the same `name`, which is a hash.
CREATE TABLE namesakes (
    collection INTEGER NOT NULL,
    name INTEGER NOT NULL,
    may_accompany INTEGER NOT NULL,
    item INTEGER NOT NULL,
    PRIMARY KEY (collection, name, may_accompany, item)
) WITHOUT ROWID;
CREATE INDEX namesakes_by_item ON namesakes (item);

-- Stage 7 derives the facts. An item from before format 3 has no source yet, but has `_file`.
INSERT INTO queue
    SELECT (SELECT seq FROM sqlite_sequence WHERE name = 'parts') + row_number() OVER (ORDER BY key), collection,
        7, 0, 0, 0, 0, key, 1, 0, NULL
    FROM items WHERE source IS NOT NULL OR instr(metadata, '"_file":') OR instr(origin, '"filename":');
UPDATE sqlite_sequence SET seq = seq + (SELECT count(*) FROM queue WHERE stage = 7) WHERE name = 'parts';

-- A watched sidecar that was skipped or had failed is opened again.
UPDATE sources SET state = 0, error = NULL WHERE state IN (2, 3) AND (id LIKE '%.xmp' OR id LIKE '%.json');
