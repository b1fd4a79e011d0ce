-- Version 1. Times are Unix milliseconds, and temperatures tenths of a degree Celsius.

-- Of nodes, keys and metrics. No row is ever changed or deleted.
CREATE TABLE names (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);

-- The worst sample of a node in each slot of `step` milliseconds. Rows are in time order, so a
-- round dirties a few pages rather than one for each node.
CREATE TABLE samples (
    step INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    node INTEGER NOT NULL,
    into_slot INTEGER NOT NULL, -- time = slot * step + into_slot
    reached INTEGER NOT NULL,
    throttling INTEGER NOT NULL,
    celsius INTEGER,
    sockets BLOB NOT NULL,      -- a little-endian i16 for each socket; -32768 is unknown
    busy INTEGER,               -- hundredths of a CPU
    cpus INTEGER,
    fan_rpm INTEGER,
    PRIMARY KEY (step, slot, node)
) WITHOUT ROWID;

CREATE TABLE cores (
    slot INTEGER NOT NULL,
    node INTEGER NOT NULL,
    time INTEGER NOT NULL,
    busy REAL,
    cores BLOB NOT NULL,        -- for each core: socket u8, index u16, celsius i16, little-endian
    UNIQUE (slot, node)
);

CREATE TABLE metrics (
    node INTEGER NOT NULL,
    name INTEGER NOT NULL,
    time INTEGER NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (node, name, time)
) WITHOUT ROWID;

-- The last known facts of each node. Undoing `changes` gives those of any time from `since` on.
CREATE TABLE facts (
    node INTEGER PRIMARY KEY,
    since INTEGER NOT NULL,
    time INTEGER NOT NULL,
    facts TEXT NOT NULL         -- JSON: `values` as [key id, value], `unread` and `scope`
);

CREATE TABLE changes (
    key INTEGER NOT NULL,
    node INTEGER NOT NULL,
    time INTEGER NOT NULL,
    old_known INTEGER NOT NULL, -- 0: nothing is known of the key before this time
    old TEXT,                   -- NULL is absent
    new TEXT,
    PRIMARY KEY (key, node, time)
) WITHOUT ROWID;

CREATE INDEX changes_by_node ON changes (node, time);
