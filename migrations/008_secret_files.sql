-- Files of secrets are found by name only.

-- index/records/watched_files.py lists the values. Every file that is stored already is looked at once more.
ALTER TABLE files ADD COLUMN secrets INTEGER NOT NULL DEFAULT 0;
CREATE INDEX files_by_secrets ON files (folder, secrets, state) WHERE secrets != 1;
