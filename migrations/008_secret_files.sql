-- Files of secrets are found by name only, and ignored files keep their titles and tags.

-- index/files.py lists the values. Every file that is stored already is looked at once more.
ALTER TABLE files ADD COLUMN secrets INTEGER NOT NULL DEFAULT 0;
CREATE INDEX files_by_secrets ON files (folder, secrets, state) WHERE secrets != 1;

CREATE TABLE kept_edits (
    folder INTEGER NOT NULL,
    file TEXT NOT NULL,
    item TEXT NOT NULL,
    edits TEXT NOT NULL,
    PRIMARY KEY (folder, file, item)
) WITHOUT ROWID;
