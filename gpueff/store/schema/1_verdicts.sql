-- What advice last depended on. Each change starts a new generation, which outdates every verdict.
CREATE TABLE advice_rules (generation INTEGER NOT NULL, fingerprint TEXT NOT NULL);
INSERT INTO advice_rules VALUES (1, '');

-- One row per run, kept by the trigger below. Read it through the view `verdict`.
CREATE TABLE judgement (
    run_id INTEGER PRIMARY KEY REFERENCES stored_run (id),
    array_id INTEGER,
    -- The generation of the rules that judged it; 0: its verdict is due; -1: so are its hours.
    generation INTEGER NOT NULL,
    gpu_label TEXT,
    card_share REAL,
    allocated_gpu_hours REAL,
    used_gpu_hours REAL,
    idle_gpu_hours REAL,
    void_id INTEGER,
    code TEXT,
    wasted_gpu_hours REAL,
    target TEXT,
    -- The smallest slice of its own card that would do, offered here or not, and for how long.
    slice TEXT,
    slice_hours REAL
);
CREATE INDEX judgement_generation ON judgement (generation);
CREATE INDEX judgement_array ON judgement (array_id) WHERE array_id IS NOT NULL AND generation > 0;

-- An array is judged as a whole, so a new task outdates the others.
CREATE TRIGGER judgement_due AFTER INSERT ON stored_run BEGIN
    UPDATE judgement SET generation = 0
    WHERE array_id = NEW.base_id AND array_id IS NOT NULL AND generation > 0;
    INSERT OR REPLACE INTO judgement (run_id, array_id, generation)
    VALUES (NEW.id, CASE WHEN instr(NEW.job_id, '_') THEN NEW.base_id END, -1);
END;

-- Current verdicts only. A task has its array's code, and its own part of the array's waste.
-- A voided run has no code and no waste.
CREATE VIEW verdict AS
SELECT run_id, code, wasted_gpu_hours, void_id IS NOT NULL AS voided, target, gpu_label,
    card_share, allocated_gpu_hours, used_gpu_hours, idle_gpu_hours
FROM judgement
WHERE +generation = (SELECT generation FROM advice_rules);

-- A void names a job (job_id, uid) or nodes; it covers runs that overlap its period.
CREATE TABLE void (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    reason TEXT NOT NULL,
    author TEXT NOT NULL,
    made INTEGER NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    cluster TEXT,
    job_id TEXT,
    uid INTEGER,
    nodes TEXT
);

CREATE INDEX stored_gpu_fault ON stored_gpu (run_id) WHERE lost OR throttled_s > 0;
