-- Runs that are older than [collector] timeline_days. Each has lost its row in stored_record, and
-- keeps all others. Its verdict has the generation 2147483647, later than that of any rules.
CREATE TABLE expired_run (
    run_id INTEGER PRIMARY KEY REFERENCES stored_run (id),
    -- What its comment says beyond stored_run's columns; NULL if no node sent a record.
    facts TEXT,
    -- The shares of the run before and after the work, which advice reads from a timeline.
    idle_start_share REAL,
    idle_tail_share REAL NOT NULL DEFAULT 0
);

-- Without its record a run cannot be judged again, so nothing outdates it or makes work of it.
CREATE TRIGGER verdict_final BEFORE UPDATE OF generation ON judgement
WHEN OLD.generation = 2147483647 BEGIN
    SELECT RAISE(IGNORE);
END;

CREATE TRIGGER comment_final BEFORE INSERT ON due_comment
WHEN NEW.run_id IN (SELECT run_id FROM expired_run) BEGIN
    SELECT RAISE(IGNORE);
END;

CREATE TRIGGER history_final BEFORE INSERT ON due_history
WHEN NEW.run_id IN (SELECT run_id FROM expired_run) BEGIN
    SELECT RAISE(IGNORE);
END;

-- A run can be stored long after its end, behind the place that expiry has reached.
CREATE TRIGGER expiry_due AFTER INSERT ON stored_run BEGIN
    UPDATE bookmark SET time = NEW.end WHERE name = 'expired' AND time > NEW.end;
END;
