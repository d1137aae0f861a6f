-- Scoped keys, and what OpenAI's Files and Vector Stores have besides collections and items.

CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    digest BLOB NOT NULL,
    collections TEXT NOT NULL,
    may_write INTEGER NOT NULL,
    created_at TEXT NOT NULL
);

CREATE TABLE openai_files (
    id TEXT PRIMARY KEY,
    filename TEXT NOT NULL,
    purpose TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    uploader TEXT,
    created REAL NOT NULL
);
CREATE INDEX openai_files_by_hash ON openai_files (sha256);

CREATE TABLE stores (
    collection TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    description TEXT,
    metadata TEXT NOT NULL,
    created REAL NOT NULL
);

CREATE TABLE store_files (
    collection TEXT NOT NULL,
    file TEXT NOT NULL,
    size INTEGER NOT NULL,
    attributes TEXT NOT NULL,
    batch TEXT,
    created REAL NOT NULL,
    outcome TEXT,
    error TEXT,
    PRIMARY KEY (collection, file)
);
CREATE INDEX store_files_by_file ON store_files (file);

CREATE TABLE store_batches (
    id TEXT PRIMARY KEY,
    collection TEXT NOT NULL,
    created REAL NOT NULL,
    is_cancelled INTEGER NOT NULL
);
