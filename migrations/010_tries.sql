-- A try is counted before it begins, so that an input that kills the server is known at the next start.

CREATE TABLE tries (
    work TEXT NOT NULL,
    key INTEGER NOT NULL,  -- In `queue` or in `sources`, as `work` says.
    count INTEGER NOT NULL,
    PRIMARY KEY (work, key)
) WITHOUT ROWID;

-- Counts the changes to stored items' metadata, so that a filter's matches can be remembered between pages.
CREATE TABLE metadata_versions (
    collection INTEGER PRIMARY KEY,
    version INTEGER NOT NULL
);
