BEGIN TRANSACTION;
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
INSERT INTO "stored_record" VALUES(1,X'7801ED57DB6EDB3810FD95059F9540761C27F65BB72D8A02DBDD027BC1024141D0122D7323910A2F718D20FFBE678692ED5CDAE661DF36896598C3E1CC70E6CC457762ED7CA7A2584E0AF18F5B89E59DA8DA14A2F662295AB5124C96A6C67236D9AFA4575BB19CE1500ACCAA5A53696C27E29C962576ACEA344E45AF8CC54E882AD2FAED6F9F3EFFF2FE8FF7EF405355E5928576D16F76C15401B45EF968A27116D4A64FA0DCB880DF960C6DB1DC56D77A279636B56D21BC86FE5B95F933A97236B0D288639914D2AA3374C98BCB05FDCDCA42E8D63466D5C2A4632AACF4CCB828F31F182DAE34B920C2040F9D547DD0B584F84C0829F4E0CA243044D369D91AA8649EB3B33378C3D51A07AE849D882F85A8FA84D52CFF905EDF240DA743D170873E499632E8388554AF3AD91984E86C7A31BF1C29F07F9DC973B89DA8709A1CDC8A28D02AEE7AD27D2714EC85D1F74C0EC76A07CEB051F0A85842CC4AC56A2396D1274DC1D3BD5C2BD392896BD5868106D62BDC86B7079DF9025BE7AF5BA70E17725DA76C0DAF582D5D4FF11ACEEAAFE42680831C920F6BEF9D97C64A97629F100ED608ABBDAE9CAFE9E0B7607A0026399C6043A03D42E573017E1CCF47983E42E4601FC77A05100ADD9BD63550616A6DA3591B4483363263EF1D10D68DCBDA9B5BCA96838BC0ADE1CCED467B183B3AF6019C38D0000770B97710F93BC8A0B5258065710874764CAD6F291711EEC4F7161F3EFF7952C2C421217FFDEBE3BB8F6F7E7A032C9CFCFEF7A7D9C965F9E1676C77BA93D145D566385D4E1653C0A0775BED073053CA678C55AE4360B4AC54AF56A635717F6503DF7C1D6DEA0CB2765C042A11122E59034623B1521E8944A8032EE9AA36754AE6D8D1BD10F41454C3D7A91CBC97930C194CCCAB14769C62D3A3E54D8234CECE196789A95B4D00F3391BF305981801683ACE870736AFD5F59E462836B6215F3E16D06ADBC40D71A2309C96B0330BE81503FBE8004B3FB0C3ED60E7A4516D3B666A8E219480345AD4A0CC30D4F7BAA1AA10075173964371EBC96A2E0EB37231CFB17CEA2EE254313343F2657685B6DA373BB945B24FCF4FE7F3F9C518F5A712321A581BC0703687390199EB51DAE171205F3207ACA65BFF170F071A82E0302A88543F281CAB842EC001E518A78848F6154AC515D43EFB7F5E4CCAD7CF4B3DC078FCFE17800C690F1E048930C640FC662018A1AF5FF3E2FFE683EFC3897731C294C5335F00562E3DA83A57A83A3FFC5C9C178BF2F5F3520FBC203454EC1F3DD4C4D07BB8EC527DD636606E1BD6F7F785705B4CF12C9B7ECA879D2AD33B1D370E63A2F0D46829CC471D908BC9C8703BC576B29D5621A1C1A30B4043D45DAFD17E40C97DAD1A158E966535C7B6654A4DF334DB9AD7B798E09C1C270A6A5D624B23701E2550E8405031AA91C21C74AB2744BC5269D33CB31137DEC588197ADFE25B17C6F116AF02DE8520211FADED30667726D0884FA3C8FE18BDDFA0631F939A0D44ED19F265AE2D0760182BB9FB772BD3244793E2386CD22889A4FA422309E66DE9D61427E731D1E5B11BF4E092A791723F80E30502A3AC956B48E31706F2E1FDBF68830623');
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
INSERT INTO "stored_run" VALUES(1,'lab',41,1790000000,1790001000,'41',41,'alice',2001,'train','COMPLETED','physics','gpu','normal',1000,60,'a100','NVIDIA A100-SXM4-80GB',1,1.27659574468085104117e+01,94.0,4096,81920,25.6667,25.0,18.9208984375,NULL,2,'3a38b79783f1','train');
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
CREATE INDEX stored_run_workload ON stored_run (workload, end) WHERE workload NOT NULL;
CREATE INDEX due_history_workload ON due_history (workload);
CREATE TRIGGER history_due AFTER INSERT ON stored_run WHEN NEW.workload NOT NULL BEGIN
    INSERT OR REPLACE INTO due_history (run_id, workload) VALUES (NEW.id, NEW.workload);
END;
CREATE INDEX workload_state_end ON workload_state (last_end);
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
        generation = (SELECT generation FROM advice_rules) AS judged,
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
CREATE TABLE tombstone (
    salt TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    is_done INTEGER NOT NULL DEFAULT 0 -- The person is gone from all files.
) WITHOUT ROWID;
CREATE TABLE account_day (
    day INTEGER NOT NULL,
    cluster TEXT NOT NULL,
    account TEXT NOT NULL,
    changes INTEGER NOT NULL DEFAULT 1, -- How many its copy lacks.
    PRIMARY KEY (day, cluster, account)
) WITHOUT ROWID;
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('due_history',1);
COMMIT;
PRAGMA user_version = 3;
