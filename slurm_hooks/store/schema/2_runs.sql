-- Archive folders and damaged databases from which runs are still to be read back.
CREATE TABLE due_source (path TEXT PRIMARY KEY, done INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;

-- Runs whose figures an earlier release computed. This one reads the same records more strictly.
CREATE TABLE due_figures (run_id INTEGER PRIMARY KEY REFERENCES stored_run (id));
INSERT INTO due_figures SELECT id FROM stored_run;
