import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.settings.recording import Slurm
from gpueff.slurm import command, values
from gpueff.slurm.sacct import FIELDS, parse_rows

MARK = "<3f9a>"
JOB = {
    "JobID": "200_3",
    "JobIDRaw": "207",
    "State": "CANCELLED by 1234",
    "Start": "1000",
    "End": "1100",
    "ElapsedRaw": "100",
    "TimelimitRaw": "Partition_Limit",
    "NodeList": "g[08-10]",
    "AllocTRES": "cpu=4,gres/gpu=1,mem=1000M,node=3",
}


def parse(*lines):
    text = "".join("".join(line.get(name, "") + MARK for name in FIELDS) + "\n" for line in lines)
    return parse_rows(text, MARK)


def step(name, **fields):
    return {"JobID": f"200_3.{name}", "JobIDRaw": f"207.{name}", "TotalCPU": "00:00:00", **fields}


@given(st.text(min_size=1, max_size=200))
def test_any_name_leaves_the_columns_intact(name):
    first, second = parse({**JOB, "JobName": name, "AdminComment": name}, JOB)
    assert (first.job.name, first.comment, first.job.state) == (name, name, "CANCELLED")
    assert (second.job.job_id, second.job.job_id_raw, second.job.base_id) == ("200_3", 207, 200)
    assert (second.job.nodes, second.job.time_limit_s) == (["g08", "g09", "g10"], None)


@pytest.mark.parametrize(
    ("tres", "count", "types", "shares"),
    [
        ("gres/cpu=9,gres/gpu:a100_3g.20gb=1,gres/gpu=1", 1, {"a100_3g.20gb": 1}, 0),
        ("gres/gpu:some_model=1", 1, {"some_model": 1}, 0),
        ("gres/gpu:a=1,gres/gpu:b=2", 3, {"a": 1, "b": 2}, 0),
        ("cpu=1,gres/gpumem=15114M,gres/gpuutil=10", None, {}, 0),
        ("gres/shard:a100=2,gres/shard=2", None, {}, 2),
        ("gres/mps=1K", None, {}, 1024),
    ],
)
def test_gpus_in_tres(tres, count, types, shares):
    job = parse({**JOB, "AllocTRES": tres})[0].job
    assert (job.gpu_count, job.gpu_types, job.gpu_shares) == (count, types, shares)


def test_cpu_and_ram_come_from_the_jobs_own_steps():
    (row,) = parse(
        JOB,
        step("batch", TotalCPU="01:00.500", TRESUsageInTot="cpu=00:01:00,mem=102400K"),
        step("0", TotalCPU="00:39.500", TRESUsageInTot=f"mem={250 << 20}"),
        step("1", JobName="gpueff-watch", TotalCPU="10:00", TRESUsageInTot="mem=1G"),
    )
    assert (row.job.cpu_efficiency_pct, row.job.ram_efficiency_pct, row.job.batch) == (25, 25, True)


@pytest.mark.parametrize("total_cpu", ["00:00:00", "INVALID", "213503982334-14:25:51"])
def test_usage_that_was_not_gathered_is_unknown(total_cpu):
    job = parse(JOB, step("batch", TotalCPU=total_cpu))[0].job
    assert (job.cpu_time_s, job.ram_used_mib) == (None, None)


def test_a_job_that_never_ran_has_no_start():
    job = parse({**JOB, "NodeList": "None assigned", "End": "Unknown"})[0].job
    assert (job.start, job.end, job.nodes) == (None, None, [])


def test_output_that_is_not_sacct_s_is_refused():
    with pytest.raises(command.SlurmError, match="not a list of jobs"):
        parse_rows("Please use our own wrapper\n", MARK)


@given(st.integers(0, 400), st.integers(0, 23), st.integers(0, 59), st.integers(0, 59))
def test_durations(days, hours, minutes, seconds):
    short_s = minutes * 60 + seconds
    assert values.duration_s(f"{minutes:02}:{seconds:02}.500") == short_s + 0.5
    written = f"{days}-{hours:02}:{minutes:02}:{seconds:02}"
    assert values.duration_s(written) == (days * 24 + hours) * 3600 + short_s


@given(st.text(max_size=12).filter(lambda text: not any(map(str.isdigit, text))))
def test_what_cannot_be_read_is_never_zero(text):
    assert values.duration_s(text) is values.amount(text) is values.whole_number(text) is None


def test_a_command_is_found_by_the_setting_and_gets_a_clean_environment(tmp_path, monkeypatch):
    program = tmp_path / "sacct-of-ours"
    program.write_text('#!/bin/sh\necho "$SLURM_TIME_FORMAT $SACCT_FORMAT."')
    program.chmod(0o755)
    monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
    monkeypatch.setenv("SACCT_FORMAT", "all")
    monkeypatch.delenv("PATH")
    assert command.run(Slurm(bin_dir=str(tmp_path)), program.name) == "%s .\n"
    with pytest.raises(command.SlurmError, match=r"sacct-of-ours was not found.*bin_dir"):
        command.run(Slurm(), program.name)


def test_a_command_that_hangs_is_ended(tmp_path):
    program = tmp_path / "sacct"
    program.write_text("#!/bin/sh\nexec sleep 600")
    program.chmod(0o755)
    with pytest.raises(command.SlurmError, match=r"sacct did not answer in 0\.2 s"):
        command.run(Slurm(bin_dir=str(tmp_path), timeout_s=0.2), "sacct")


@pytest.mark.parametrize(("later_start", "later_elapsed"), [("1000", "100"), ("1040", "60")])
def test_a_resized_job_is_one_run(later_start, later_elapsed):
    wide = {**JOB, "State": "RESIZING", "Submit": "990", "End": "1040", "ElapsedRaw": "40"}
    narrow = {**JOB, "Submit": "1040", "Start": later_start, "ElapsedRaw": later_elapsed}
    (row,) = parse({**wide, "AllocTRES": "gres/gpu=3"}, {**narrow, "NodeList": "g08"})
    job = row.job
    assert (job.start, job.end, job.elapsed_s, job.state) == (1000, 1100, 100, "CANCELLED")
    assert (job.gpu_count, job.nodes) == (3, ["g08", "g09", "g10"])


def test_a_row_whose_start_has_not_arrived_has_no_owner_yet():
    made_up = {**JOB, "JobName": "allocation", "UID": "0"}
    early, real = parse(made_up, {**made_up, "ReqTRES": "cpu=1"})
    assert (early.job.uid, early.job.name, real.job.uid) == (None, None, 0)


def test_a_start_that_a_requeue_cleared_is_taken_from_the_steps():
    cleared = {**JOB, "State": "PREEMPTED", "Start": "None", "ElapsedRaw": "0"}
    (row,) = parse(cleared, step("batch", Start="1002"), step("0", Start="1040"))
    assert (row.job.start, row.job.elapsed_s) == (1002, 98)
    (stepless,) = parse(cleared)
    assert stepless.job.start is None
