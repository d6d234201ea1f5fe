-- Version 1. Times are Unix seconds, and lists are JSON arrays.

-- One row for each combination that has occurred. A filter selects among these few rows and then reads
-- events_by_category, so its cost does not depend on how many events fail to match.
CREATE TABLE categories (
    id INTEGER PRIMARY KEY,
    camera TEXT NOT NULL,
    zones TEXT NOT NULL,
    labels TEXT NOT NULL,
    UNIQUE (camera, zones, labels)
) STRICT;

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    category_id INTEGER NOT NULL REFERENCES categories,
    start_time REAL NOT NULL,
    end_time REAL,
    status TEXT NOT NULL,
    score REAL NOT NULL,
    box TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    snapshot TEXT,
    clip TEXT,
    size INTEGER NOT NULL,
    starred INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX events_by_time ON events (start_time, id, category_id);
CREATE INDEX events_by_category ON events (category_id, start_time);
CREATE INDEX starred_events ON events (start_time, id, category_id) WHERE starred;
CREATE INDEX open_events ON events (id) WHERE status = 'open';
CREATE INDEX deletable_media ON events (id) WHERE size > 0 AND NOT starred;

CREATE TABLE totals (media_size INTEGER NOT NULL) STRICT;
INSERT INTO totals VALUES (0);
CREATE TRIGGER add_size AFTER INSERT ON events BEGIN
    UPDATE totals SET media_size = media_size + new.size;
END;
CREATE TRIGGER update_size AFTER UPDATE OF size ON events BEGIN
    UPDATE totals SET media_size = media_size + new.size - old.size;
END;
CREATE TRIGGER subtract_size AFTER DELETE ON events BEGIN
    UPDATE totals SET media_size = media_size - old.size;
END;

CREATE TABLE objects (
    event_id INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    track_id INTEGER NOT NULL,
    box TEXT NOT NULL,
    time REAL NOT NULL,
    label TEXT,
    detail TEXT,
    confidence REAL,
    PRIMARY KEY (event_id, track_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE crossings (
    id INTEGER PRIMARY KEY,
    camera TEXT NOT NULL,
    line TEXT NOT NULL,
    direction TEXT NOT NULL,
    track_id INTEGER NOT NULL,
    time REAL NOT NULL
) STRICT;
CREATE INDEX crossings_by_time ON crossings (time);

CREATE TABLE offline_periods (
    id INTEGER PRIMARY KEY,
    camera TEXT NOT NULL,
    start_time REAL NOT NULL,
    end_time REAL,
    cause TEXT NOT NULL,
    UNIQUE (camera, start_time)
) STRICT;
CREATE INDEX offline_periods_by_end ON offline_periods (end_time);

-- Notifications that a sink has not accepted yet.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    sink TEXT NOT NULL,
    notification TEXT NOT NULL
) STRICT;

-- The sinks that were sent the start of an open event or offline period, and so must be sent its end.
CREATE TABLE announcements (
    subject TEXT NOT NULL,
    sink TEXT NOT NULL,
    PRIMARY KEY (subject, sink)
) STRICT, WITHOUT ROWID;

-- JSON values by camera and key: when it was last watched, and the zones that were drawn on the page.
CREATE TABLE camera_state (
    camera TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (camera, key)
) STRICT, WITHOUT ROWID;
