import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpueff.base.proc import job_cpu_s
from gpueff.model.codec import encode
from gpueff.model.record import Device, GpuRecord
from gpueff.reports.job.guidance import advice_lines
from gpueff.reports.job.summary import summary
from gpueff.slurm.job_environment import job_from
from gpueff.spool.local import NodeDirectory
from tests.reports.job.samples import SLICE_OPTION, group_of, words
from tests.rigs.builders import START, make_gpu, make_run

END = START + 21600
ENVIRON = {
    "SLURM_JOB_ID": "41",
    "SLURMD_NODENAME": "n1",
    "SLURM_JOB_NAME": "train",
    "SLURM_JOB_NUM_NODES": "1",
    "SLURM_JOB_PARTITION": "gpu",
    "SLURM_JOB_ACCOUNT": "physics",
    "SLURM_JOB_QOS": "normal",
    "SLURM_JOB_GPUS": "0",
    "SLURM_GPUS_ON_NODE": "1",
    "SLURM_JOB_CPUS_PER_NODE": "4",
    "SLURM_MEM_PER_CPU": "8192",
    "SLURM_JOB_START_TIME": str(START),
    "SLURM_JOB_END_TIME": str(START + 8 * 3600),
}
OTHER_VARIABLES = [
    *("SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_SHARDS_ON_NODE", "SLURM_GPUS"),
    *("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_GPU", "SLURM_JOB_RESERVATION"),
]


@pytest.fixture
def node(host):
    directory = NodeDirectory(host.settings.paths.local_dir, "n1")
    directory.create()
    Path(directory.inventory_path).write_bytes(host.inventory)
    snapshot(directory, make_run().records[0])
    return directory


def snapshot(node, record):
    Path(node.snapshot_path(41)).write_bytes(encode(replace(record, ended_by=None)))


def ending(host, now=END + 3, interactive=False, **environ):
    local_dir = host.settings.paths.local_dir
    return summary(host.settings, local_dir, {**ENVIRON, **environ}, interactive, now)


def hook(host, *flags, env=ENVIRON, **options):
    command = [
        sys.executable,
        "-I",
        *flags,
        "-m",
        "gpueff.hook",
        "summary",
        "--config",
        str(host.config),
    ]
    command += ["--local-dir", host.settings.paths.local_dir]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run(command, env=env, encoding="utf-8", **options)


def test_it_has_the_efficiency_line_and_the_full_reports_advice(host, node):
    text = ending(host)
    assert "GPU Efficiency: 10.0%  " in text
    assert "\n".join(advice_lines(group_of(make_run()).members[0].verdict)) in text
    assert f"#SBATCH {SLICE_OPTION}" in text
    assert words(text).endswith("Full report: gpueff 41")


def test_a_job_that_sees_it_has_no_time_limit_is_told_of_none(host, node):
    assert "time limit" not in words(ending(host, SLURM_JOB_END_TIME=str(START + 365 * 86400)))
    assert "Any time limit must allow" in words(ending(host, SLURM_JOB_END_TIME=""))


def test_an_interactive_step_gets_options(host, node):
    text = ending(host, interactive=True)
    assert SLICE_OPTION in text
    assert "#SBATCH" not in text


@pytest.mark.parametrize(
    ("environ", "pointer"),
    [
        (
            {"SLURM_ARRAY_JOB_ID": "38", "SLURM_ARRAY_TASK_ID": "0"},
            "Full report: gpueff 38_0. For the whole array, with advice: gpueff 38",
        ),
        ({"SLURM_JOB_NUM_NODES": "2"}, "one node. For the whole job, with advice: gpueff 41"),
        ({"SLURM_HET_SIZE": "2"}, "advice: gpueff 41"),
    ],
)
def test_a_part_of_a_job_gets_figures_and_a_pointer(host, node, environ, pointer):
    text = words(ending(host, **environ))
    assert "GPU Efficiency: 10.0%" in text
    assert text.endswith(pointer)
    assert "--gres" not in text


def test_a_task_without_readings_is_named_as_its_user_knows_it(host, node):
    os.remove(node.snapshot_path(41))
    text = ending(host, SLURM_ARRAY_JOB_ID="38", SLURM_ARRAY_TASK_ID="2")
    assert text.endswith("Full report: gpueff 38_2")


def test_a_snapshot_that_stopped_early_gives_no_advice(host, node):
    text = words(ending(host, now=END + 21600))
    assert "Readings cover only 50%" in text
    assert "--gres" not in text


def test_a_short_job_is_judged_by_its_length_and_not_by_its_snapshots(host, node):
    host.settings.advice.min_elapsed_s = 10
    snapshot(node, make_run(make_gpu((8, 10, 4096))).records[0])
    assert SLICE_OPTION in ending(host, now=START + 11)
    assert "A run of 9 seconds is too short" in ending(host, now=START + 9)


def test_the_hook_of_an_array_task_loads_no_rules(host, node):
    done = hook(host, "-v", env={**ENVIRON, "SLURM_ARRAY_JOB_ID": "38", "SLURM_ARRAY_TASK_ID": "0"})
    assert "GPU Efficiency" in done.stderr
    assert "import 'gpueff.reports.job.headline'" in done.stderr
    for module in ("gpueff.advice.judge", "gpueff.advice.rules", "argparse"):
        assert f"import '{module}'" not in done.stderr


def test_a_shard_is_judged_by_its_own_processes(host, node):
    gpu = make_gpu((21600, 90, 60000))
    gpu.own = make_gpu((21600, 5, 1000)).usage
    snapshot(node, make_run(gpu).records[0])
    assert "GPU Efficiency: 90.0%" in ending(host)
    assert "GPU Efficiency: 5.0%" in ending(host, SLURM_SHARDS_ON_NODE="1")
    assert "GPU Efficiency: 5.0%" in ending(host, SLURM_GPUS_ON_NODE="")


@pytest.mark.parametrize(
    "fields",
    [None, {"gpus": [GpuRecord(Device())]}, {"gpus": [], "problem": "NVML did not answer"}],
)
def test_a_job_too_short_for_a_reading_gets_an_honest_line(host, node, fields):
    os.remove(node.snapshot_path(41))
    if fields:
        snapshot(node, replace(make_run().records[0], elapsed_s=0.2, **fields))
    assert "GPU Efficiency: not measured: no reading had arrived" in ending(host, now=START + 1)


@pytest.mark.parametrize(
    ("doubt", "reason"), [("stray_work_s", "reported busy"), ("missed_work_s", "reported no work")]
)
def test_readings_that_were_all_in_doubt_did_arrive(host, node, doubt, reason):
    gpu = GpuRecord(Device(), cross_checked=True, **{doubt: 600.0})
    snapshot(node, replace(make_run().records[0], gpus=[gpu]))
    assert reason in ending(host)


def test_a_recorder_that_failed_gives_its_reason(host, node):
    snapshot(node, replace(make_run().records[0], elapsed_s=0, gpus=[], problem="no driver"))
    assert "GPU Efficiency: not measured: no driver" in ending(host)


def test_a_job_that_is_not_recorded_gets_nothing(host, node):
    assert ending(host, SLURM_JOB_ID="42", SLURM_JOB_GPUS="") is None
    host.settings.recorder.partitions = ["pilot"]
    assert ending(host, SLURM_JOB_ID="42") is None


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.dictionaries(
        st.sampled_from([*list(ENVIRON)[2:], *OTHER_VARIABLES]),
        st.text(max_size=20) | st.sampled_from(["0", "-1", "9" * 12, "9" * 5000, "a100:2", "٣"]),
    )
)
def test_junk_in_the_environment_costs_no_figures(host, node, junk):
    lines = ending(host, **junk).split("\n")
    assert any(line.startswith("GPU Efficiency: ") for line in lines)
    assert all(line.isprintable() for line in lines)


def test_the_job_is_read_from_its_variables():
    asked = {"SLURM_GPUS": "a100:2", "SLURM_CPUS_PER_TASK": "3"}
    job = job_from(ENVIRON | asked, make_run().records[0], END)
    assert job.cpus_requested == 3
    assert (job.cpus, job.ram_mib, job.time_limit_s) == (4, 32768, 8 * 3600)
    assert (job.account, job.gpus_requested, job.state) == ("physics", 2, None)


def write_tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def test_cpu_time_is_the_job_cgroups(tmp_path):
    job = "system.slice/slurmstepd.scope/job_41"
    files = {"proc/self/cgroup": f"0::/{job}/step_batch/user/task_0\n"}
    write_tree(tmp_path, files | {f"sys/fs/cgroup/{job}/cpu.stat": "usage_usec 2500000\n"})
    assert job_cpu_s(41, tmp_path) == 2.5
    assert job_cpu_s(4, tmp_path) is None


def test_without_a_cgroup_cpu_time_is_what_slurmstepd_reaped(tmp_path):
    ticks = os.sysconf("SC_CLK_TCK")
    for pid, parent, title, child_s in (("self", 9, "python", 1), (9, 1, "slurmstepd: [41.b", 3)):
        stat = f"1 (a) b) S {parent} {'0 ' * 11}{child_s * ticks} {ticks} 0"
        write_tree(tmp_path / f"proc/{pid}", {"stat": stat, "cmdline": title})
    assert job_cpu_s(41, tmp_path) == 4


def test_the_hook_writes_to_standard_error_and_asks_no_slurm(host, node):
    snapshot(node, replace(make_run().records[0], start=time.time() - 21600))
    done = hook(host)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.count("GPU Efficiency") == 1
    assert host.sacct_calls() == []


@pytest.mark.parametrize("addition", ["[summary]\nenabled = false\n", "[broken"])
def test_the_hook_is_silent_when_switched_off_or_broken(host, node, addition):
    host.config.write_text(host.config.read_text() + addition)
    done = hook(host)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_hook_exits_0_when_the_output_file_is_full(host, node):
    with open("/dev/full", "w") as full:
        assert hook(host, stderr=full).returncode == 0
