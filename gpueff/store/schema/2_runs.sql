-- Parts of the archive, and damaged databases, from which runs are still to be read back.
CREATE TABLE due_source (
    path TEXT NOT NULL UNIQUE,
    done INTEGER NOT NULL DEFAULT 0, -- How many of its runs have been read.
    failed INTEGER NOT NULL DEFAULT 0 -- A file that could not be read. Nothing waits for it.
);

-- Runs whose figures an earlier release computed. This one reads the same records more strictly.
CREATE TABLE due_figures (run_id INTEGER PRIMARY KEY REFERENCES stored_run (id));
INSERT INTO due_figures SELECT id FROM stored_run;

-- Format 1's second list of the scripts that had run. PRAGMA user_version alone tells that.
DROP TABLE IF EXISTS _sqlite_migrations;

-- The card that a run's GPUs are, or are slices of. Format 1 told it only in a label, such as
-- "A100 80GB 1g.10gb slice", of which this drops the last two words.
ALTER TABLE judgement ADD COLUMN gpu_card TEXT;
UPDATE judgement SET gpu_card = replace(gpu_label, ' slice', '') WHERE gpu_label LIKE '% slice';
UPDATE judgement SET gpu_card = rtrim(rtrim(gpu_card, replace(gpu_card, ' ', '')))
WHERE gpu_card LIKE '% %';

-- The card-hours that following the advice would give back. They overlap the wasted ones.
ALTER TABLE judgement ADD COLUMN freeable_gpu_hours REAL;
