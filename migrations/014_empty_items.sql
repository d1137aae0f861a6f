-- The items that have nothing in them, which a search never counts as strong hits. index/records/snapshot.py repeats the condition.

CREATE INDEX empty_items ON items (collection) WHERE title IS NULL AND CASE
    WHEN text IS NULL THEN instr(origin, '"name_only":') AND json_extract(metadata, '$._file.size') = 0
    ELSE length(text) < 256 AND trim(text, char(9, 10, 13, 32)) = '' AND (origin = '{}' OR instr(origin, '"field":"file"')) END;
