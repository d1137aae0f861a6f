CREATE TABLE jobs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    collection TEXT NOT NULL,
    status TEXT NOT NULL,
    created_at TEXT NOT NULL,
    done INTEGER NOT NULL DEFAULT 0,
    total INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    settings TEXT
);

CREATE TABLE job_items (
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    request_index INTEGER NOT NULL,
    collection TEXT NOT NULL,
    id TEXT,
    state TEXT NOT NULL,
    expected_parts INTEGER NOT NULL,
    message TEXT,
    metadata TEXT,
    draft BLOB,
    PRIMARY KEY (job, position)
);
CREATE INDEX pending_job_items ON job_items (collection, id) WHERE state = 'pending';

CREATE TABLE job_originals (
    sha256 TEXT NOT NULL,
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (sha256, job, position)
) WITHOUT ROWID;
CREATE INDEX job_originals_by_item ON job_originals (job, position);

CREATE TABLE job_vectors (
    job INTEGER NOT NULL,
    input BLOB NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (job, input)
);
