-- OCR reads more scripts, and the screens in videos, so every stored picture and video is queued for it (stage 4).
-- Modality 1 is a picture, and 3 a video's scene.

CREATE TEMP TABLE to_read AS
    SELECT collection, item, count(*) AS parts FROM parts
    WHERE modality IN (1, 3) AND number IS NOT NULL
    AND collection IN (SELECT key FROM collections WHERE NOT is_shadow AND coalesce(json_extract(settings, '$.ocr'), 1))
    AND NOT EXISTS (SELECT 1 FROM queue WHERE queue.item = parts.item AND stage = 4)
    GROUP BY collection, item;
INSERT INTO queue
    SELECT (SELECT seq FROM sqlite_sequence WHERE name = 'parts') + row_number() OVER (ORDER BY item), collection,
        4, 0, 0, 0, 1, item, parts, 0, NULL
    FROM to_read;
UPDATE sqlite_sequence SET seq = seq + (SELECT count(*) FROM to_read) WHERE name = 'parts';
DROP TABLE to_read;
