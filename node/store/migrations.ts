/**
 * The database's format. Entry N takes a database from version N to N + 1, and is never edited once released.
 * A `record` column holds one of the core's records as JSON; the columns beside it are copies, for searching.
 */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE marks (name TEXT PRIMARY KEY) STRICT;

  CREATE TABLE jobs (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    user TEXT NOT NULL,
    name TEXT NOT NULL,
    submitted_ms REAL NOT NULL,
    deadline_ms REAL,
    budget_usd REAL NOT NULL,
    idempotency_key TEXT,
    record TEXT NOT NULL
  ) STRICT;
  CREATE INDEX jobs_by_user ON jobs (user);
  CREATE UNIQUE INDEX jobs_by_key ON jobs (user, idempotency_key) WHERE idempotency_key IS NOT NULL;

  CREATE TABLE progress (job TEXT PRIMARY KEY, state TEXT NOT NULL, ended_ms REAL, record TEXT NOT NULL)
    STRICT, WITHOUT ROWID;
  CREATE INDEX progress_by_end ON progress (ended_ms);

  CREATE TABLE stages (job TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
  CREATE TABLE stage_inputs (job TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;

  CREATE TABLE tasks (
    job TEXT, task INTEGER, state TEXT NOT NULL, live INTEGER NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (job, task)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX live_tasks ON tasks (job) WHERE live = 1;
  CREATE INDEX stopped_tasks ON tasks (job, state) WHERE state IN ('failed', 'cancelled');

  CREATE TABLE results (
    job TEXT, task INTEGER, position INTEGER, record TEXT NOT NULL,
    PRIMARY KEY (job, task, position)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE history (job TEXT, slot INTEGER, record TEXT NOT NULL, PRIMARY KEY (job, slot)) STRICT, WITHOUT ROWID;
  CREATE TABLE links (host TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
  CREATE TABLE experience (kind INTEGER PRIMARY KEY, record TEXT NOT NULL) STRICT;

  CREATE TABLE guests (home TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
  CREATE TABLE placements (home TEXT, number INTEGER, record TEXT NOT NULL, PRIMARY KEY (home, number)) STRICT;
  CREATE TABLE attempts (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record TEXT NOT NULL) STRICT;

  CREATE TABLE instances (key TEXT PRIMARY KEY, ended_ms REAL, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
  CREATE INDEX instances_by_end ON instances (ended_ms);
  CREATE TABLE accounts (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
  CREATE TABLE fleet (only INTEGER PRIMARY KEY CHECK (only = 1), record TEXT NOT NULL) STRICT;

  CREATE TABLE file_uses (holder TEXT, sha256 TEXT, since_ms REAL NOT NULL, PRIMARY KEY (holder, sha256))
    STRICT, WITHOUT ROWID;
  CREATE INDEX file_uses_by_hash ON file_uses (sha256);
  CREATE TABLE file_sources (sha256 TEXT, site TEXT, PRIMARY KEY (sha256, site)) STRICT, WITHOUT ROWID;
  CREATE TABLE partial_sources (sha256 TEXT PRIMARY KEY, site TEXT NOT NULL, since_ms REAL NOT NULL)
    STRICT, WITHOUT ROWID;

  CREATE TABLE users (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
  CREATE TABLE uploads (user TEXT, sha256 TEXT, at_ms REAL NOT NULL, PRIMARY KEY (user, sha256)) STRICT, WITHOUT ROWID;

  CREATE TABLE usage (
    hour INTEGER, kind TEXT, site TEXT, user TEXT,
    cpu_hours REAL NOT NULL, gpu_hours REAL NOT NULL, attempts INTEGER NOT NULL,
    PRIMARY KEY (hour, kind, site, user)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE audit (
    position INTEGER PRIMARY KEY AUTOINCREMENT, at_ms REAL NOT NULL, site TEXT, user TEXT NOT NULL,
    action TEXT NOT NULL, details TEXT NOT NULL, key TEXT UNIQUE
  ) STRICT;

  CREATE TABLE peers (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
  `,
  `
  ALTER TABLE jobs ADD COLUMN site_caps TEXT;
  UPDATE jobs SET site_caps = json_extract(record, '$.spec.siteCaps');
  `,
  `
  CREATE TABLE host (only INTEGER PRIMARY KEY CHECK (only = 1), record TEXT NOT NULL) STRICT;
  INSERT INTO host SELECT 1, '{"drained":true}' FROM marks WHERE name = 'drained';
  DELETE FROM marks WHERE name = 'drained';

  CREATE TABLE decisions (revision INTEGER NOT NULL, folder TEXT NOT NULL, fingerprint TEXT NOT NULL) STRICT;
  INSERT INTO decisions VALUES (0, '', '');
  ${['users', 'accounts', 'instances', 'fleet', 'host'].map(revisionTriggers).join('')}
  `,
  `
  CREATE TABLE fetched (job TEXT, task INTEGER, position INTEGER, part TEXT, PRIMARY KEY (job, task, position, part))
    STRICT, WITHOUT ROWID;
  `,
  `
  CREATE TABLE deletions (host TEXT, job TEXT, record TEXT NOT NULL, PRIMARY KEY (host, job)) STRICT;
  `,
  `
  CREATE TABLE trees (sha256 TEXT PRIMARY KEY, packed_bytes INTEGER NOT NULL, unpacked_bytes INTEGER NOT NULL,
    used_ms REAL NOT NULL) STRICT, WITHOUT ROWID;
  `,
  `
  CREATE TABLE notifications (job TEXT, step TEXT, stage TEXT, text TEXT NOT NULL, told_ms REAL, PRIMARY KEY (job, step))
    STRICT, WITHOUT ROWID;
  `,
  `
  CREATE TABLE job_numbers (only INTEGER PRIMARY KEY CHECK (only = 1), last INTEGER NOT NULL) STRICT;
  INSERT INTO job_numbers VALUES (1, 0);
  `,
  `
  CREATE TABLE tes_tasks (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    user TEXT NOT NULL,
    created_ms REAL NOT NULL,
    end_state TEXT,
    job_ended_ms REAL,
    name TEXT NOT NULL,
    tags TEXT NOT NULL,
    ending TEXT,
    record TEXT NOT NULL
  ) STRICT;
  CREATE INDEX tes_tasks_by_user ON tes_tasks (user);
  CREATE INDEX jobless_tes_tasks ON tes_tasks (created_ms) WHERE end_state IS NOT NULL AND job_ended_ms IS NULL;
  CREATE TRIGGER tes_task_of_job AFTER DELETE ON jobs BEGIN DELETE FROM tes_tasks WHERE id = old.id; END;
  CREATE TRIGGER files_of_tes_task AFTER DELETE ON tes_tasks BEGIN DELETE FROM file_uses WHERE holder = 'tes:' || old.id; END;
  `,
]

function revisionTriggers(table: string): string {
  const raise = "UPDATE decisions SET revision = max(revision + 1, CAST(1000 * unixepoch('subsec') AS INTEGER))"
  return ['insert', 'update', 'delete']
    .map((change) => `CREATE TRIGGER ${table}_${change} AFTER ${change} ON ${table} BEGIN ${raise}; END;`)
    .join('')
}
