-- From version 1 to 2. A new file goes through both.

-- Changes are in the order of their ids, which no clock can upset.
CREATE TABLE ordered_changes (
    id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL,
    node INTEGER NOT NULL,
    time INTEGER NOT NULL,
    old_known INTEGER NOT NULL, -- 0: nothing is known of the key before this time
    old TEXT,                   -- NULL is absent
    new TEXT,
    after INTEGER,              -- when the old value was last seen
    claimed INTEGER             -- what `time` was, until a clock that read earlier moved it back
);
INSERT INTO ordered_changes (key, node, time, old_known, old, new)
    SELECT key, node, time, old_known, old, new FROM changes ORDER BY time;
DROP TABLE changes;
ALTER TABLE ordered_changes RENAME TO changes;
CREATE INDEX changes_by_key ON changes (key, node);
CREATE INDEX changes_by_node ON changes (node);

-- As in `changes`, for `since`.
ALTER TABLE facts ADD COLUMN claimed INTEGER;
