ALTER TABLE stored_run ADD COLUMN workload TEXT;
ALTER TABLE stored_run ADD COLUMN workload_label TEXT;
CREATE INDEX stored_run_workload ON stored_run (workload, end) WHERE workload NOT NULL;

-- Earlier runs get their workload when they are saved anew.
INSERT OR IGNORE INTO due_figures SELECT id FROM stored_run;

-- Runs that their workload's history, a file, has yet to take in or to let go of. A run that
-- changes again gets a new id here, so that work on its older state does not settle it.
CREATE TABLE due_history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id INTEGER NOT NULL UNIQUE REFERENCES stored_run (id),
    workload TEXT NOT NULL
);
CREATE INDEX due_history_workload ON due_history (workload);

CREATE TRIGGER history_due AFTER INSERT ON stored_run WHEN NEW.workload NOT NULL BEGIN
    INSERT OR REPLACE INTO due_history (run_id, workload) VALUES (NEW.id, NEW.workload);
END;

-- What the cached verdicts of a workload's runs, and its note, rest on.
CREATE TABLE workload_state (
    workload TEXT PRIMARY KEY,
    last_end INTEGER NOT NULL,
    generation INTEGER NOT NULL, -- Of the rules that judged it.
    gist TEXT NOT NULL, -- Of its verdict. A change outdates the verdicts of its runs.
    revision INTEGER NOT NULL -- Rises whenever its history is written.
) WITHOUT ROWID;
CREATE INDEX workload_state_end ON workload_state (last_end);
