BEGIN TRANSACTION;
CREATE TABLE advice_rules (generation INTEGER NOT NULL, fingerprint TEXT NOT NULL);
INSERT INTO "advice_rules" VALUES(1,'');
CREATE TABLE bookmark (name TEXT PRIMARY KEY, time REAL NOT NULL);
CREATE TABLE due_comment (run_id INTEGER PRIMARY KEY REFERENCES stored_run (id));
CREATE TABLE due_figures (run_id INTEGER PRIMARY KEY REFERENCES stored_run (id));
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
INSERT INTO "stored_record" VALUES(1,X'7801ED57DB6EDB3810FD95059F9540BEC4B7B7765B1405DADD027B41812020288996D948A4C28B5D23C8BFEF1952529C4BBB79D8B74D6219E6E170383367861CDDB2ADB1ADF06C33C9D83753B0CD2D2B9BE0BCB46CC31A51B008735561389F8C236EC5816DE658145C14158D2A25A603494EF31C335AB412ABBC154A63C679E169FCEBEF9FBF7C7AFFE7FB77C044599AA0B13BEB7647A74A07AC13D62BAF8C065A7701C88D71F8ADC9D006C343792D8F6CA343D364CC4AECBF17493E41A5D12E6EEAB12C412E14AD222797AB35FDCDF38CC946D5AA6860D2290A2B6D145CE7E90F821A2E4D96044CF0D04AD1395971A84F800BAE83548220E0552B79A3B0659499CD668886A924165C323D6157192BBB80D13CFDE056DE0489A063A3DE872EF0A8A5DFE31C5AAD6879AB40D16CBA5CAC0604F1AF12BC40D80945D0781F56B040237FEC68EF5B26602F8CBE8BB03BDDB697743B8188B20DD414C2973BB6F13648224F767C2B5443266E45E380C9EFE41F58254F92D9D25A63B9D2DC04DF05C4318A623B2B4B632BC85DFE28BFEE338A22457C53B69DA4D373CC3C26E251329EA4526F5F24A940F630D9A9C6D4D84255527BB55508234D24C1CE1AA4463B0C2BABF694E669F260EC35A425A270D8490B63FB883CCC83C8105845428D01A2383AEEA4D49419491D184A81A9E49E8A083C85E837FBF0E5AFB31C26F695F4DBDF1FDF7D7CF3CB1B9078F6C7D7CFF3B355FEE12DA65BD9726FBC68521EAC26EB29F8EBCC41DA3E0BA956537294A605319297A213856A941F5D5688CDF7C1A656A1DC8681A3DAE608C916FC0F60292C2A80D2050945AEEAD00A9EB823BF407A70A28EEE9406D14BD581D223E122B863AC8DE9C9F026405B2CAB794C6F55359212CCA6324A0E44D0231369795CDC8B5929AE478C2852BAA6583E56D0485DFB1D49A2A2CF73D899147442271AC60551FBBD38C20EF12BD40ECA3F66F228094D19BB975C4431A2A523A362D1CEF3F52251F5341A24297C1286E655F2546A69EB233FA008A717E78BC5623990FA5443223BEE06AE670B98E3509816472E028AC4E65102569353FFC513798422C4830EAA46E9487511703A47BE2285C183A8AEC44970896D9FFDBFC826F9EBE7A5118847C6CFBF90A7D0F6E00149946331117F4844CCD0D7AF45F67F8BC1CFD329CEA2B5C8B367BE9058E9E8C1A9738953E75F3FCB8B6C9DBF7E5E1A8117504387FDA3E7EAEE2E63E6800E3AAEA79FFCE16D94F056FA9D4143C72CDD95FD193160FB2990A05B295CC0B58CAB144ABD6C3B895B0548BAAECA610F87CB8ECEF9A4D94BEDD0099E2015B5AF27E33DFA2EC3873E806E2476A08E33350038BF0008EFC580440972E409883718A9EA6726FCCE1AEFD1B28E6D4163DCD094A2F3B6C6390EFDB8B1EEBBDA5639EAA8A9811897D1EB042EE253A8DE41D528909CB9D631E67D33182FF5B6507530D4DFA54EF88AFA87D896E255666C1BE9CD081650E8EEFE0158B8C45B');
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
        AS freeable_gpu_hours
FROM stored_run AS r
JOIN (
    SELECT run_id, code, target, void_id, allocated_gpu_hours, wasted_gpu_hours,
        freeable_gpu_hours,
        generation = (SELECT generation FROM advice_rules) AS judged,
        CASE WHEN used_gpu_hours + idle_gpu_hours > 0 THEN used_gpu_hours END AS used_gpu_hours,
        CASE WHEN used_gpu_hours + idle_gpu_hours > 0 THEN idle_gpu_hours
            ELSE nullif(wasted_gpu_hours, 0) END AS idle_gpu_hours
    FROM judgement
) AS j ON j.run_id = r.id;
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 2;
