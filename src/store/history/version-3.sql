-- From version 2 to 3.

CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    ruled INTEGER NOT NULL,     -- 0 while its fix is only planned
    verdict TEXT NOT NULL,      -- JSON
    evidence TEXT NOT NULL      -- JSON
);

CREATE TABLE problems (
    id TEXT PRIMARY KEY,
    cleared INTEGER,            -- NULL while it is open
    problem TEXT NOT NULL       -- JSON
);
CREATE INDEX problems_by_end ON problems (cleared);

-- What explains a sample's heat. All are NULL where it was not measured.
ALTER TABLE samples ADD COLUMN watts INTEGER;
ALTER TABLE samples ADD COLUMN package_watts BLOB;  -- as `sockets`, in tenths of a watt
ALTER TABLE samples ADD COLUMN inlet INTEGER;
ALTER TABLE samples ADD COLUMN gpu_watts BLOB;      -- likewise, for each GPU
ALTER TABLE samples ADD COLUMN hottest_gpu INTEGER;
ALTER TABLE samples ADD COLUMN gpu_celsius INTEGER;

-- The latest gauges and counters of each node, from which its next round goes on.
CREATE TABLE readings (
    node INTEGER PRIMARY KEY,
    readings TEXT NOT NULL      -- JSON, as in a recording
);

-- A gauge's value or a counter's total, before and after each change.
CREATE TABLE reading_values (
    node INTEGER NOT NULL,
    key INTEGER NOT NULL,
    time INTEGER NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (node, key, time)
) WITHOUT ROWID;

-- A watcher's receivers, by a hash of their command or URL, and what each has been told.
CREATE TABLE receivers (
    receiver TEXT PRIMARY KEY,
    since INTEGER NOT NULL
);
CREATE TABLE told (
    receiver TEXT,
    problem TEXT,
    revision INTEGER NOT NULL,
    severity TEXT,              -- NULL once it has heard of the end
    time INTEGER NOT NULL,
    PRIMARY KEY (receiver, problem)
) WITHOUT ROWID;
