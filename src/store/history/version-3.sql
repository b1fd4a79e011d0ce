-- From version 2 to 3.

CREATE TABLE problems (
    id TEXT PRIMARY KEY,
    cleared INTEGER,            -- NULL while it is open
    problem TEXT NOT NULL       -- JSON
);
CREATE INDEX problems_by_end ON problems (cleared);
