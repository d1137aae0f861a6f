-- A scoped key may have a filter, as JSON. Such a key sees only the jobs that it has started.

ALTER TABLE keys ADD COLUMN filter TEXT;
ALTER TABLE jobs ADD COLUMN started_by TEXT;
