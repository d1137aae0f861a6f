-- OpenAI's `expires_after`. A store expires `expiry_days` after `active_at`, and a file at `expires_at`.

ALTER TABLE stores ADD COLUMN expiry_days INTEGER;
ALTER TABLE stores ADD COLUMN active_at REAL;
-- Whether the store was made with an expiry. Only such a store loses files when it, or one of its files, expires.
ALTER TABLE stores ADD COLUMN is_temporary INTEGER NOT NULL DEFAULT 0;
ALTER TABLE openai_files ADD COLUMN expires_at REAL;
