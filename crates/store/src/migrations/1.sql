CREATE TABLE runs (
    number   INTEGER PRIMARY KEY AUTOINCREMENT,
    id       TEXT NOT NULL UNIQUE,
    workflow TEXT NOT NULL,
    key      TEXT,
    epoch    INTEGER NOT NULL,
    summary  TEXT NOT NULL,
    UNIQUE (workflow, key)
) STRICT;

CREATE TABLE messages (
    run  INTEGER NOT NULL,
    seq  INTEGER NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT;

CREATE TABLE letters (
    number INTEGER PRIMARY KEY,
    run    TEXT NOT NULL,
    topic  TEXT NOT NULL,
    letter TEXT NOT NULL,
    UNIQUE (run, topic)
) STRICT;

CREATE TABLE records (
    key   TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
