BEGIN TRANSACTION;
CREATE TABLE account_day (
    day INTEGER NOT NULL,
    cluster TEXT NOT NULL,
    account TEXT NOT NULL,
    changes INTEGER NOT NULL DEFAULT 1, -- How many its copy lacks.
    PRIMARY KEY (day, cluster, account)
) WITHOUT ROWID;
INSERT INTO "account_day" VALUES(20717,'lab','physics',1);
CREATE TABLE account_parent (
    cluster TEXT NOT NULL,
    account TEXT NOT NULL,
    parent TEXT NOT NULL,
    PRIMARY KEY (cluster, account)
) WITHOUT ROWID;
CREATE TABLE advice_rules (generation INTEGER NOT NULL, fingerprint TEXT NOT NULL);
INSERT INTO "advice_rules" VALUES(1,'');
CREATE TABLE bookmark (name TEXT PRIMARY KEY, time REAL NOT NULL);
CREATE TABLE due_comment (run_id INTEGER PRIMARY KEY REFERENCES stored_run (id));
CREATE TABLE due_figures (run_id INTEGER PRIMARY KEY REFERENCES stored_run (id));
CREATE TABLE due_history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id INTEGER NOT NULL UNIQUE REFERENCES stored_run (id),
    workload TEXT NOT NULL
);
INSERT INTO "due_history" VALUES(1,1,'3a38b79783f1');
CREATE TABLE due_source (
    path TEXT NOT NULL UNIQUE,
    done INTEGER NOT NULL DEFAULT 0, -- How many of its runs have been read.
    failed INTEGER NOT NULL DEFAULT 0 -- A file that could not be read. Nothing waits for it.
);
CREATE TABLE expired_run (
    run_id INTEGER PRIMARY KEY REFERENCES stored_run (id),
    -- What its comment says beyond stored_run's columns; NULL if no node sent a record.
    facts TEXT,
    -- The shares of the run before and after the work, which advice reads from a timeline.
    idle_start_share REAL,
    idle_tail_share REAL NOT NULL DEFAULT 0
);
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
CREATE TABLE idle_warning (
    cluster TEXT NOT NULL,
    job_id_raw INTEGER NOT NULL,
    start INTEGER NOT NULL,
    mail_id INTEGER NOT NULL REFERENCES mail (id),
    read_until REAL NOT NULL, -- The time of the last reading behind the warning.
    cancel_at REAL, -- The time that the warning named, if it named one.
    PRIMARY KEY (cluster, job_id_raw, start, mail_id)
) WITHOUT ROWID;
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
CREATE TABLE imported_window (
    cluster TEXT NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    PRIMARY KEY (cluster, start, end)
) WITHOUT ROWID;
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
, gpu_card TEXT, freeable_gpu_hours REAL);
INSERT INTO "judgement" VALUES(1,NULL,-1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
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
CREATE TABLE mailed_run (
    user TEXT NOT NULL,
    run_id INTEGER NOT NULL REFERENCES stored_run (id),
    mail_id INTEGER NOT NULL REFERENCES mail (id),
    PRIMARY KEY (user, run_id, mail_id)
) WITHOUT ROWID;
CREATE TABLE silent_node (
    run_id INTEGER NOT NULL REFERENCES stored_run (id),
    node TEXT NOT NULL,
    problem TEXT,
    PRIMARY KEY (run_id, node)
) WITHOUT ROWID;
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
INSERT INTO "stored_gpu" VALUES(1,0,'n1','GPU-0','NVIDIA A100-SXM4-80GB',1.0,0,940.0,1.27659574468085104117e+01,4096,81920,25.6667,0.0,0);
CREATE TABLE stored_record (
    run_id INTEGER PRIMARY KEY REFERENCES stored_run (id),
    body BLOB NOT NULL
);
INSERT INTO "stored_record" VALUES(1,X'7801ED57DB6EDB3810FD95059F9540761CC7F15BB72D8A02DBDD027BC1024141D0122D7323910A2F718D20FFBE678692ED5CDAE661DF36896598C3E15CCF70467762ED7CA7A2584E0AF18F5B89E59DA8DA14A2F662295AB5124C96A6C67236D9AFA4575BB19CE1500ACCAA5A53696C27E29C962576ACEA344E45AF8CC54E882AD2FAED6F9F3EFFF2FE8FF7EF405355E5928576D16F76C15401B45EF968A27116D4A64FA0DCB880DF960C6DB1DC56D77A279636B56D21BC86FE5B95F933A97236B0D288639914D2AA33E4E4C5E292FE666521746B1AB36A61D23115567A66BC2CF31F182D5C9A5C106182874EAA3EE85A427C2684147A70651218A2E9B46C0D5432CFD9D919A2E16A8D0357C24EC49742547DC26A967F48AF6F9246D0A168F0A14F92A50C3A4E21D5AB4E7606293A9B5ECC172305F1AF33798EB013154193435891055AC55D4FBAEF8482BD30FA9EC9E158EDC019360A11154B8859A9586DC432FAA42979BA976B655A3271ADDA30D0C07A056F787BD0991DE8B5BAC6665E6C9DBF6E9D3A78E7BA4ED91A21B25ABA9E923708D25F2966400A45271FD6DE3B2F8D952EC53E2137AC1E2E785D395FD3C16F61F680528A3E6188107C04D1E7B2FD38B98F007E04CFC13E4EFC0A8814BA37AD6BA0C2D4DA46B336480D6D0C21F10E70EBC665EDCD2D95CE2144E0D688EC76A33D8C1DA3FC005B9C75200520DD0788821F64D0DA12DAB238643D07A6D6B75498C87D62BFC587CF7F9E943071A8CE5FFFFAF8EEE39B9FDE001827BFFFFD6976B2283FFC8CED4E7732BAA8DA8CADC5E4720A4CF46EABFD806CAAFF0CB8CA75488C9695EAD5CAB426EE5D3688CDD7D1A6CEA084C745A0FB42F6DEAD81A99158298FAA220802A4E4AA4D9D923977E417929E826AD89DCA217AB9E250CEC4BC4A61C7F5363D5ADE2448E3529D71C998BAD504309F4B333BC0C40874D3713E3CB079A0784F23141BDB502C1F0B68B56DE28638714B9C96B0330BE81503FBE8004B3FB023EC60E70A526D3B966DCE219480345AD4E0CE61A8EF754355210EA2E62C87F246B597D3362B2FE739974FC3459C2A6666485EE45068AB7DB3935B54FEF4FC743E9F5F8C597F2A21A381B5010C6773981350B91EF73C220EE44BE680D5E4F57FF170A2210801A3DB91EE0F4AC72AA125704239C72922937D85ABE20A6A9FFD3F2F26E5EBE7A511603C7EFF0B4086B4070F924418E396F5CD4430425FBFE6C5FF2D06DF8713EF629E298B67BE00AC7CF5E0D6B9C2ADF3C3CFC5797159BE7E5E1A8117A4862EFB470F3531F41EBE76E97ED636606E1BD6F7F785705B8CF42C9B7ECA879D2AD33B1D370E63A2F0D46829CD471D902F9391E1768AED643BAD42428347178086A8BB5EA3FD8092FB5A352A1C2DCB6A8E6DCB949A866BB635AF6F31C139394E14D4BAC496E6E13C4AE0A20341C5A8460A7390574F8878BFD2A67966236EBC8B1103F5BEC5B72E8CE32DDE0BBC0B41423E5ADB61E6EE4CA0799F4691FD317AD941C73E26351B88DA336467AE2D2760182BB9FB772BD3244793E2386CD22889A2FA422309E66DE9D69427E731D10D2CE8EA7922E6358F2E2E791A31F70339DE2E30DA5AB986747E9BC831BDD67D9418DA6A431821DAFDBF0BF417B3');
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
    revision INTEGER NOT NULL, workload TEXT, workload_label TEXT,
    UNIQUE (cluster, job_id_raw, start)
);
INSERT INTO "stored_run" VALUES(1,'lab',41,1790000000,1790001000,'41',41,'alice',2001,'train','COMPLETED','physics','gpu','normal',1000,60,'a100','NVIDIA A100-SXM4-80GB',1,1.27659574468085104117e+01,94.0,4096,81920,25.6667,25.0,18.9208984375,NULL,1,'3a38b79783f1','train');
CREATE TABLE tombstone (
    salt TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    is_done INTEGER NOT NULL DEFAULT 0 -- The person is gone from all files.
) WITHOUT ROWID;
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
CREATE TABLE workload_state (
    workload TEXT PRIMARY KEY,
    last_end INTEGER NOT NULL,
    generation INTEGER NOT NULL, -- Of the rules that judged it.
    gist TEXT NOT NULL, -- Of its verdict. A change outdates the verdicts of its runs.
    revision INTEGER NOT NULL -- Rises whenever its history is written.
) WITHOUT ROWID;
CREATE INDEX mail_user ON mail (user, kind);
CREATE INDEX mail_uid ON mail (uid);
CREATE INDEX idle_warning_mail ON idle_warning (mail_id);
CREATE INDEX idle_cancellation_warning ON idle_cancellation (warning_id);
CREATE INDEX stored_run_end ON stored_run (end);
CREATE INDEX stored_run_base ON stored_run (base_id);
CREATE INDEX judgement_generation ON judgement (generation);
CREATE INDEX judgement_array ON judgement (array_id) WHERE array_id IS NOT NULL AND generation > 0;
CREATE TRIGGER judgement_due AFTER INSERT ON stored_run BEGIN
    UPDATE judgement SET generation = 0
    WHERE array_id = NEW.base_id AND array_id IS NOT NULL AND generation > 0;
    INSERT OR REPLACE INTO judgement (run_id, array_id, generation)
    VALUES (NEW.id, CASE WHEN instr(NEW.job_id, '_') THEN NEW.base_id END, -1);
END;
CREATE VIEW verdict AS
SELECT run_id, code, wasted_gpu_hours, void_id IS NOT NULL AS voided, target, gpu_label,
    card_share, allocated_gpu_hours, used_gpu_hours, idle_gpu_hours
FROM judgement
WHERE +generation = (SELECT generation FROM advice_rules);
CREATE INDEX stored_gpu_fault ON stored_gpu (run_id) WHERE lost OR throttled_s > 0;
CREATE VIEW run_gpus AS
SELECT
    r.id AS run_id, r.cluster, r.job_id, r.job_id_raw, r.start, r.end, r.user,
    g.node, g.uuid, g.name, g.util_pct, g.mem_peak_mib, g.mem_total_mib, g.energy_wh,
    g.covered_s, g.card_share, g.shared, g.throttled_s, g.lost
FROM stored_run AS r
JOIN stored_gpu AS g ON g.run_id = r.id;
CREATE VIEW missing_records AS
SELECT r.id AS run_id, r.cluster, r.job_id, r.job_id_raw, r.start, r.end, s.node, s.problem
FROM silent_node AS s
JOIN stored_run AS r ON r.id = s.run_id
WHERE NOT EXISTS (SELECT 1 FROM stored_gpu AS g WHERE g.run_id = s.run_id AND g.node = s.node);
CREATE INDEX imported_run_end ON imported_run (end);
CREATE TRIGGER import_superseded AFTER INSERT ON stored_run BEGIN
    DELETE FROM imported_run WHERE cluster = NEW.cluster AND job_id_raw = NEW.job_id_raw
        AND (start = NEW.start OR end = NEW.end);
END;
CREATE INDEX stored_run_workload ON stored_run (workload, end) WHERE workload NOT NULL;
CREATE INDEX due_history_workload ON due_history (workload);
CREATE TRIGGER history_due AFTER INSERT ON stored_run WHEN NEW.workload NOT NULL BEGIN
    INSERT OR REPLACE INTO due_history (run_id, workload) VALUES (NEW.id, NEW.workload);
END;
CREATE INDEX workload_state_end ON workload_state (last_end);
CREATE INDEX account_day_due ON account_day (day) WHERE changes > 0;
CREATE VIEW changed_run AS SELECT NULL AS end, NULL AS cluster, NULL AS account WHERE 0;
CREATE TRIGGER count_change INSTEAD OF INSERT ON changed_run BEGIN
    INSERT INTO account_day (day, cluster, account)
    VALUES (NEW.end / 86400, NEW.cluster, ifnull(NEW.account, 'root'))
    ON CONFLICT (day, cluster, account) DO UPDATE SET changes = changes + 1;
END;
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
CREATE TRIGGER expiry_due AFTER INSERT ON stored_run BEGIN
    UPDATE bookmark SET time = NEW.end WHERE name = 'expired' AND time > NEW.end;
END;
CREATE VIEW runs AS
SELECT
    r.id AS run_id, r.cluster, r.job_id, r.job_id_raw, r.user, r.state, r.start, r.end,
    r.util_pct, r.coverage_pct, r.energy_wh, r.name, r.account, r.partition, r.qos, r.elapsed_s,
    r.wait_s, r.gpu_count, r.gpu_type, r.gpu_name, r.mem_peak_mib, r.mem_total_mib,
    r.cpu_efficiency_pct, r.ram_efficiency_pct, r.not_measured,
    j.allocated_gpu_hours, j.used_gpu_hours, j.idle_gpu_hours,
    max(0.0, j.allocated_gpu_hours - coalesce(j.used_gpu_hours, 0) - coalesce(j.idle_gpu_hours, 0))
        AS unmeasured_gpu_hours,
    j.judged,
    CASE WHEN j.judged THEN j.code END AS finding,
    CASE WHEN j.judged AND j.idle_gpu_hours IS NOT NULL THEN j.wasted_gpu_hours END
        AS wasted_gpu_hours,
    CASE WHEN j.judged THEN j.target END AS fits,
    CASE WHEN j.judged THEN j.void_id IS NOT NULL END AS voided,
    CASE WHEN j.judged AND j.idle_gpu_hours IS NOT NULL THEN j.freeable_gpu_hours END
        AS freeable_gpu_hours,
    r.workload, r.workload_label AS workload_name,
    'records' AS source, NULL AS seen_util_pct, NULL AS seen_mem_mib, NULL AS probably_fits
FROM stored_run AS r
JOIN (
    SELECT run_id, code, target, void_id, allocated_gpu_hours, wasted_gpu_hours,
        freeable_gpu_hours,
        generation >= (SELECT generation FROM advice_rules) AS judged,
        CASE WHEN used_gpu_hours + idle_gpu_hours > 0 THEN used_gpu_hours END AS used_gpu_hours,
        CASE WHEN used_gpu_hours + idle_gpu_hours > 0 THEN idle_gpu_hours
            ELSE nullif(wasted_gpu_hours, 0) END AS idle_gpu_hours
    FROM judgement
) AS j ON j.run_id = r.id
UNION ALL
SELECT
    -id, cluster, job_id, job_id_raw, user, state, start, end,
    util_pct, coverage_pct, energy_wh, name, account, partition, qos, elapsed_s,
    wait_s, gpu_count, gpu_type, gpu_name, mem_peak_mib, mem_total_mib,
    cpu_efficiency_pct, ram_efficiency_pct, not_measured,
    allocated_gpu_hours, used_gpu_hours, idle_gpu_hours,
    max(0.0, allocated_gpu_hours - coalesce(used_gpu_hours, 0) - coalesce(idle_gpu_hours, 0)),
    0, NULL, NULL, NULL, NULL, NULL, -- They have no verdict.
    workload, workload_label, source, seen_util_pct, seen_mem_mib, probably_fits
FROM imported_run;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('due_history',1);
COMMIT;
PRAGMA user_version = 3;
