-- Runs from `gpueff import`. They lie apart from stored_run, so that nothing judges or mails them,
-- or blames their nodes. The end names a run, since a resized job's last row has a later start.
CREATE TABLE imported_run (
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
    gpu_shares INTEGER NOT NULL,
    util_pct REAL,
    coverage_pct REAL,
    mem_peak_mib INTEGER,
    mem_total_mib INTEGER,
    energy_wh REAL,
    cpu_efficiency_pct REAL,
    ram_efficiency_pct REAL,
    not_measured TEXT,
    workload TEXT,
    workload_label TEXT,
    source TEXT NOT NULL, -- slurm, js1 or comment
    gpu_label TEXT,
    gpu_card TEXT,
    card_share REAL,
    allocated_gpu_hours REAL,
    used_gpu_hours REAL,
    idle_gpu_hours REAL,
    -- Slurm's peaks, which are bounds and no means.
    seen_util_pct INTEGER,
    seen_mem_mib INTEGER,
    mem_ceiling_mib INTEGER,
    polls INTEGER,
    probably_fits TEXT, -- The smaller GPU that those bounds suggest.
    UNIQUE (cluster, job_id_raw, end)
);
CREATE INDEX imported_run_end ON imported_run (end);

CREATE TRIGGER import_superseded AFTER INSERT ON stored_run BEGIN
    DELETE FROM imported_run WHERE cluster = NEW.cluster AND job_id_raw = NEW.job_id_raw
        AND (start = NEW.start OR end = NEW.end);
END;

-- The times whose ended jobs have all been read, from start up to but not including end.
CREATE TABLE imported_window (
    cluster TEXT NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    PRIMARY KEY (cluster, start, end)
) WITHOUT ROWID;
