-- The latest changes to stored items, so that what the server holds in memory of each item can be brought up to date.

CREATE TABLE changed_items (
    stamp INTEGER PRIMARY KEY,
    item INTEGER NOT NULL
);

CREATE TRIGGER item_changed AFTER UPDATE OF title, text, metadata, origin ON items BEGIN
    INSERT INTO changed_items (item) VALUES (new.key);
END;

CREATE TRIGGER change_logged AFTER INSERT ON changed_items BEGIN
    DELETE FROM changed_items WHERE stamp <= new.stamp - 5000;
END;
