-- Source code is split at its definitions, and each passage has their names, outermost first, as JSON.

ALTER TABLE parts ADD COLUMN heading TEXT;
CREATE INDEX code_parts ON parts (collection) WHERE heading IS NOT NULL;

-- Stored code is read again, as is text with a fenced block of code, which now stays in one passage.
WITH suffixes (suffix) AS (
    SELECT value FROM json_each('["py", "pyi", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "go", "rs", "java", "c", "h",
        "cc", "cpp", "cxx", "hh", "hpp", "hxx", "ino", "cs", "rb", "php", "sh", "bash"]')
)
UPDATE sources SET outdated = 1 WHERE outdated = 0 AND missing_since IS NULL AND key IN (
    SELECT source FROM items WHERE source IS NOT NULL AND json_extract(origin, '$.media[0].type') IN ('text/plain', 'text/markdown')
    AND (EXISTS (SELECT 1 FROM suffixes WHERE json_extract(origin, '$.filename') LIKE '%.' || suffix) OR instr(text, '```') OR instr(text, '~~~'))
);
