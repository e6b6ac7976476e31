-- These views are public: docs/site-report.md describes each column. Add columns, never remove any.
-- A run without measured time has no used, idle or wasted hours, rather than 0 of each.
-- Only a slice that was seen to have no process has wasted, and so idle, hours without that.

DROP VIEW runs;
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
