-- These views are public: docs/site-report.md describes each column. Add columns, never remove any.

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
