-- +goose Up

-- Every BLOB is the protobuf message named beside it.

CREATE TABLE sites (
    name     TEXT PRIMARY KEY,
    assembly BLOB NOT NULL, -- Assembly, as it was last declared
    revision INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE components (
    site    TEXT NOT NULL REFERENCES sites,
    name    TEXT NOT NULL,
    type    TEXT NOT NULL,
    place   TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (site, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE standing_goals (
    site TEXT NOT NULL REFERENCES sites,
    id   TEXT NOT NULL,
    goal BLOB NOT NULL, -- Goal
    PRIMARY KEY (site, id)
) STRICT, WITHOUT ROWID;

-- A row is one site's part of a change.
CREATE TABLE parts (
    number INTEGER PRIMARY KEY,
    site   TEXT NOT NULL REFERENCES sites,
    change TEXT NOT NULL,
    phase  INTEGER NOT NULL, -- ChangePhase
    result BLOB,             -- PartResult
    UNIQUE (site, change)
) STRICT;

-- Apart from its part, so that a large plan isn't written again with each phase.
CREATE TABLE records (
    part   INTEGER PRIMARY KEY REFERENCES parts ON DELETE CASCADE,
    record BLOB NOT NULL -- ChangeRecord, without phase and result
) STRICT;

CREATE TABLE reservations (
    part      INTEGER NOT NULL REFERENCES parts ON DELETE CASCADE,
    component TEXT NOT NULL,
    moves     INTEGER NOT NULL,
    PRIMARY KEY (part, component)
) STRICT, WITHOUT ROWID;

CREATE TABLE journal (
    part     INTEGER NOT NULL REFERENCES parts ON DELETE CASCADE,
    position INTEGER NOT NULL,
    entry    BLOB NOT NULL, -- JournalEntry
    PRIMARY KEY (part, position)
) STRICT, WITHOUT ROWID;
