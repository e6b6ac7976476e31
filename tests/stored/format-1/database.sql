BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'gpueff','1_mail','2026-12-25 15:17:46.962501+00:00');
INSERT INTO "_sqlite_migrations" VALUES(2,'gpueff','1_runs','2026-12-25 15:17:46.979842+00:00');
INSERT INTO "_sqlite_migrations" VALUES(3,'gpueff','1_verdicts','2026-12-25 15:17:46.989413+00:00');
INSERT INTO "_sqlite_migrations" VALUES(4,'gpueff','1_views','2026-12-25 15:17:47.025239+00:00');
CREATE TABLE advice_rules (generation INTEGER NOT NULL, fingerprint TEXT NOT NULL);
INSERT INTO "advice_rules" VALUES(1,'');
CREATE TABLE bookmark (name TEXT PRIMARY KEY, time REAL NOT NULL);
CREATE TABLE due_comment (run_id INTEGER PRIMARY KEY REFERENCES stored_run (id));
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
INSERT INTO "judgement" VALUES(1,NULL,-1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "stored_record" VALUES(1,X'7801ED57D96EDB3814FD95019F95405E222F6F9D695114683B0566C1004120501223B3A144868B3D46E07FEFB9A4E4384B3B7998B726B10CF1F0F2DECB730F17DFB16B6D3BEED97A92B1AFBA62EB3B56ABE0BCB06CCD14AF58844BD9A0399F1C5BA5E53BB69E635070D1942B590B7407B29CE6397A7ADE098CF296CB1E3DCE734FEDDF7EFFF4E5E3BB3FDFBD05C6EB5A871ED199D9EC9DAC1D30C3AD975EEA1E686B02905BEDF0DE53A20ACD5D7D23F66CDD07A5326605E26F79B24F50AD7B17837A0C4B900B552769928BE58AFEE679C68492ADAC14523A4591A58D86AB3CFDC1B0C794260B0226786824374E3425DC27C005676095201878D9895249848C36B3D90C6CE84660C025EB27EC2A63B50968CDD34B69C56D10201D8186399850462F438C7378B5BC2B3B8912CDA68B623922E0BF497001DA090569E5402BAA402DBF3714FB8E71E48BA40F1176A761074BB7E16094ADE1A6E2BEDEB0B5B741C0DE8A5ADB063D97DF13C8BD2468AA543092CB891E9EA3F631938FD474A285C44B62B942F9993052E9162164237A2FAF2578A08E6468AC466DBBB1D958B9259DA6CE9DB637B016CA89DD4658247BCDF10E8D3E28E440669A7423B6A4709018E29CD8FB2F7F9DE5083FC8FCF3DF1FDE7E78F3CB1B307CF6C73F9FE667CBFCFDAFE8EE44577AEDB94A455A4E5653906BF44ED84122B49052E56ADD99E0455973C32BA9A43F4E47425DFF8EE977126B616C385A7825A67B2D49CB837CB8853CA996A8F6798EFA05C7DB987DAD4144522A96014DB10A6E1F753A3D69DE060C8E129F47A9C94689325670903D8D8CA0E7521116070F6656F09B23466CCBBE25EA1E3B50A26FFD862CB1BA629EC981E17D62FD38207ABF3707CB30C73A6AB114A3288F96F094B17BCB229A51150C251517D03C5F15A9324FD9204BEE93313C2F5365442F6CBB2F775810D38BF3A22816630D9F7A48B58DD150DA5981741CF7C162FB03A1D068192D90354DEAFF78621DE1087CD0A6A1641F4B5D05EC94710B8A250C1E85323576B74B847DF6FF229BE4AF9F973210D7DA8FBFA053787BF0A048A4B128C4EF16222AF4F5ABC87E360E7E2CA7D88B633ECF9EF982B0D2D6835DE712BBCE7F7E1617D92A7FFDBC948117948636FB47CFD5E19031BDC36D368EA7D7F2E16994F04EF88DA65BB6A5B372D823466C3B0512FA4E7017702CE32885532F3A2370AA0049C7553DC67038EC689F4F9EBDE89DB6A7484357C9138B2DAE50BA1CEF017422B11DDDFED20500FB1700EE3D1F916841137902E2D78490ED331D7E63B5F72A798CE3957648315EBC0E577494C7CB1E6EF8C7CB18FD60186EC4876FEE9670BC');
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
INSERT INTO "stored_run" VALUES(1,'lab',41,1790000000,1790001000,'41',41,'alice',2001,'train','COMPLETED','physics','gpu','normal',1000,60,'a100','NVIDIA A100-SXM4-80GB',1,1.27659574468085104117e+01,94.0,4096,81920,25.6667,25.0,18.9208984375,NULL,1);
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
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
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
CREATE VIEW runs AS
SELECT
    r.id AS run_id, r.cluster, r.job_id, r.job_id_raw, r.user, r.state, r.start, r.end,
    r.util_pct, r.coverage_pct, r.energy_wh, r.name, r.account, r.partition, r.qos, r.elapsed_s,
    r.wait_s, r.gpu_count, r.gpu_type, r.gpu_name, r.mem_peak_mib, r.mem_total_mib,
    r.cpu_efficiency_pct, r.ram_efficiency_pct, r.not_measured,
    j.allocated_gpu_hours, j.used_gpu_hours, j.idle_gpu_hours,
    max(0.0, j.allocated_gpu_hours - j.used_gpu_hours - j.idle_gpu_hours) AS unmeasured_gpu_hours,
    j.generation = rules.generation AS judged,
    CASE WHEN j.generation = rules.generation THEN j.code END AS finding,
    CASE WHEN j.generation = rules.generation THEN j.wasted_gpu_hours END AS wasted_gpu_hours,
    CASE WHEN j.generation = rules.generation THEN j.target END AS fits,
    CASE WHEN j.generation = rules.generation THEN j.void_id IS NOT NULL END AS voided
FROM advice_rules AS rules
CROSS JOIN stored_run AS r
JOIN judgement AS j ON j.run_id = r.id;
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
JOIN stored_run AS r ON r.id = s.run_id;
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 1;
