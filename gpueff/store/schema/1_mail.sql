-- Every mail that the relay took, or refused for good.
CREATE TABLE mail (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL, -- digest, idle-warning or idle-cancelled
    user TEXT NOT NULL,
    uid INTEGER,
    time REAL NOT NULL,
    trial INTEGER NOT NULL, -- It went to the admins instead.
    delivered INTEGER NOT NULL,
    address TEXT NOT NULL,
    subject TEXT NOT NULL,
    text TEXT NOT NULL,
    wasted_gpu_hours REAL,
    published INTEGER NOT NULL DEFAULT 0 -- A copy lies in the shared directory.
);
CREATE INDEX mail_user ON mail (user, kind);
CREATE INDEX mail_uid ON mail (uid);

-- The runs that a digest counted. The user leads the key so that a digest writes adjacent pages.
CREATE TABLE mailed_run (
    user TEXT NOT NULL,
    run_id INTEGER NOT NULL REFERENCES stored_run (id),
    mail_id INTEGER NOT NULL REFERENCES mail (id),
    PRIMARY KEY (user, run_id, mail_id)
) WITHOUT ROWID;

CREATE TABLE idle_warning (
    cluster TEXT NOT NULL,
    job_id_raw INTEGER NOT NULL,
    start INTEGER NOT NULL,
    mail_id INTEGER NOT NULL REFERENCES mail (id),
    read_until REAL NOT NULL, -- The time of the last reading behind the warning.
    cancel_at REAL, -- The time that the warning named, if it named one.
    PRIMARY KEY (cluster, job_id_raw, start, mail_id)
) WITHOUT ROWID;

CREATE INDEX idle_warning_mail ON idle_warning (mail_id);

CREATE TABLE idle_cancellation (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    dry_run INTEGER NOT NULL,
    cluster TEXT NOT NULL,
    job_id_raw INTEGER NOT NULL,
    start INTEGER NOT NULL,
    job_id TEXT NOT NULL,
    user TEXT NOT NULL,
    uid INTEGER,
    name TEXT,
    idle_s REAL NOT NULL,
    warning_id INTEGER NOT NULL REFERENCES mail (id),
    notice_id INTEGER REFERENCES mail (id) -- The mail that told the user, once it has gone.
);
CREATE INDEX idle_cancellation_warning ON idle_cancellation (warning_id);
