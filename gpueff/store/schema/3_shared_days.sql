-- The days (UTC) on which an account's runs ended. Each has a copy in the shared directory, for
-- the account's coordinators. Runs without an account go under root.
CREATE TABLE account_day (
    day INTEGER NOT NULL,
    cluster TEXT NOT NULL,
    account TEXT NOT NULL,
    changes INTEGER NOT NULL DEFAULT 1, -- How many its copy lacks.
    PRIMARY KEY (day, cluster, account)
) WITHOUT ROWID;
CREATE INDEX account_day_due ON account_day (day) WHERE changes > 0;
-- A row put into this view counts a change.
CREATE VIEW changed_run AS SELECT NULL AS end, NULL AS cluster, NULL AS account WHERE 0;
CREATE TRIGGER count_change INSTEAD OF INSERT ON changed_run BEGIN
    INSERT INTO account_day (day, cluster, account)
    VALUES (NEW.end / 86400, NEW.cluster, ifnull(NEW.account, 'root'))
    ON CONFLICT (day, cluster, account) DO UPDATE SET changes = changes + 1;
END;
-- A run that is stored again may have had another end or account.
CREATE TRIGGER day_stored BEFORE INSERT ON stored_run BEGIN
    INSERT INTO changed_run SELECT NEW.end, NEW.cluster, NEW.account
    UNION SELECT end, cluster, account FROM stored_run WHERE id = NEW.id;
END;
CREATE TRIGGER day_changed AFTER UPDATE ON stored_run BEGIN
    INSERT INTO changed_run
    VALUES (OLD.end, OLD.cluster, OLD.account), (NEW.end, NEW.cluster, NEW.account);
END;
CREATE TRIGGER day_deleted AFTER DELETE ON stored_run BEGIN
    INSERT INTO changed_run VALUES (OLD.end, OLD.cluster, OLD.account);
END;
CREATE TRIGGER day_judged AFTER UPDATE ON judgement BEGIN
    INSERT INTO changed_run SELECT end, cluster, account FROM stored_run WHERE id = NEW.run_id;
END;
CREATE TRIGGER day_imported AFTER INSERT ON imported_run BEGIN
    INSERT INTO changed_run VALUES (NEW.end, NEW.cluster, NEW.account);
END;
CREATE TRIGGER day_import_changed AFTER UPDATE ON imported_run BEGIN
    INSERT INTO changed_run
    VALUES (OLD.end, OLD.cluster, OLD.account), (NEW.end, NEW.cluster, NEW.account);
END;
CREATE TRIGGER day_import_deleted AFTER DELETE ON imported_run BEGIN
    INSERT INTO changed_run VALUES (OLD.end, OLD.cluster, OLD.account);
END;
