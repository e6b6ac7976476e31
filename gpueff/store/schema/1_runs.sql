CREATE TABLE stored_run (
    id INTEGER PRIMARY KEY,
    cluster TEXT NOT NULL,
    job_id_raw INTEGER NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    job_id TEXT NOT NULL,
    base_id INTEGER NOT NULL,
    user TEXT,
    uid INTEGER,
    name TEXT,
    state TEXT,
    account TEXT,
    partition TEXT,
    qos TEXT,
    elapsed_s INTEGER,
    wait_s INTEGER,
    gpu_type TEXT,
    gpu_name TEXT,
    gpu_count INTEGER,
    util_pct REAL,
    coverage_pct REAL,
    mem_peak_mib INTEGER,
    mem_total_mib INTEGER,
    energy_wh REAL,
    cpu_efficiency_pct REAL,
    ram_efficiency_pct REAL,
    not_measured TEXT,
    -- Rises when a late node's record changes the run.
    revision INTEGER NOT NULL,
    UNIQUE (cluster, job_id_raw, start)
);
CREATE INDEX stored_run_end ON stored_run (end);
CREATE INDEX stored_run_base ON stored_run (base_id);

-- The whole run as zlib-packed JSON, apart so that scans of the figures stay small.
CREATE TABLE stored_record (
    run_id INTEGER PRIMARY KEY REFERENCES stored_run (id),
    body BLOB NOT NULL
);

CREATE TABLE stored_gpu (
    run_id INTEGER NOT NULL REFERENCES stored_run (id),
    position INTEGER NOT NULL,
    node TEXT NOT NULL,
    uuid TEXT,
    name TEXT,
    card_share REAL NOT NULL,
    shared INTEGER NOT NULL,
    covered_s REAL NOT NULL,
    util_pct REAL,
    mem_peak_mib INTEGER,
    mem_total_mib INTEGER,
    energy_wh REAL,
    throttled_s REAL NOT NULL,
    lost INTEGER NOT NULL,
    PRIMARY KEY (run_id, position)
) WITHOUT ROWID;

-- Nodes of a run that sent no record, or one without GPUs.
CREATE TABLE silent_node (
    run_id INTEGER NOT NULL REFERENCES stored_run (id),
    node TEXT NOT NULL,
    problem TEXT,
    PRIMARY KEY (run_id, node)
) WITHOUT ROWID;

CREATE TABLE due_comment (run_id INTEGER PRIMARY KEY REFERENCES stored_run (id));

-- How far periodic work has got, in epoch seconds.
CREATE TABLE bookmark (name TEXT PRIMARY KEY, time REAL NOT NULL);
