"""The main scenarios through the SPANK plugin: alone, beside slurm.conf's hooks, and broken."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.rigs.lab import MAIL_SETTINGS, SLICE_TYPE, Site, a100_node, slurm_version
from tests.rigs.lab.cluster import slurm_prefix
from tests.rigs.lab.helpers import codes, held_job, load, recorders, release, stored, wait_measured
from tests.rigs.lab.install import CHECKOUT, write_program
from tests.rigs.lab.lab import HOOK_LINE

SUMMARY = "GPU Efficiency"
SETTINGS = {
    "advice": {"min_elapsed_s": 2},
    "recorder": {"interval_s": 1},
    "notify": {"min_wasted_gpu_hours": 0},
    "mail": MAIL_SETTINGS,
}
ONE_GPU = "--gres=gpu:1"
STUBS = ("prolog", "epilog", "task-epilog")


def build(directory, **env):
    path = directory / "gpueff.so"
    env = {**os.environ, "SLURM_PREFIX": str(slurm_prefix()), **env}
    subprocess.run([CHECKOUT / "packaging/spank/build", path], env=env, check=True)
    return path


@pytest.fixture(scope="module")
def plugin(open_lab):
    """Where every user of a lab can read it, as sbatch and srun load it too."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        yield build(Path(directory))


def site(line, *more_conf, **changes):
    conf = ["PrologFlags=Alloc", *more_conf]
    return Site(hooks=False, slurm_conf=conf, plugstack_conf=[line], settings=SETTINGS, **changes)


def sbatch(lab, script, *options):
    """Like the next two, gives the job's id and what its user saw."""
    job = lab.sbatch(script, "--output=slurm-%j.out", *options)
    lab.wait(job)
    return job, lab.output(job)


def srun(lab, *words, **options):
    *flags, script = words
    command = ["srun", *flags, "sh", "-c", f"echo job=$SLURM_JOB_ID; {script}"]
    done = lab.run(command, "alice", input="", **options)
    return done.stdout.partition("job=")[2].split()[0], done.stdout + done.stderr


def on_terminal(lab, command):
    return None, lab.run(["script", "-qec", command, "/dev/null"], "alice", input="").stdout


def summarised_once(submit, lab, *words, **options):
    job, seen = submit(lab, *words, **options)
    assert seen.count(SUMMARY) == 1
    return job, seen


def cancelled(lab):
    job = held_job(lab, ONE_GPU, "--nodelist=n1")
    wait_measured(lab, job)
    assert SUMMARY not in srun(lab, "--overlap", f"--jobid={job}", "true")[1]
    lab.run(["scancel", job], "alice")
    lab.wait(job)
    return job, lab.output(job)


class TestAlone:
    @pytest.fixture(scope="class")
    @classmethod
    def lab(cls, open_lab, plugin):
        line = f"optional {plugin} hooks={{prefix}}/hooks"
        with open_lab(site(line, "LaunchParameters=use_interactive_step")) as lab:
            yield lab
            assert lab.drained_nodes() == {}

    def test_a_job_is_recorded_summarised_commented_and_mailed(self, lab):
        steps = "srun -n2 true; srun --export=NONE /bin/true"
        busy = lab.sbatch(load(95, 60000, 10), ONE_GPU, user="bob")
        script = f"{load(10, 4096, 12)} & {steps}; wait; env"
        small, output = summarised_once(sbatch, lab, script, ONE_GPU, "-n2")
        lab.wait(busy)
        lab.comment(busy)
        assert lab.comment(small).startswith("gpueff1 ")
        (run,), (other,) = lab.runs(small), lab.runs(busy, user="bob")
        assert [each["gpus"][0]["mem_peak_mib"] for each in (run, other)] == [4096, 60000]
        assert (run["util_pct"], codes(run)) == (pytest.approx(10, abs=2.5), ["too-large"])
        assert len(stored(lab, small)) == 1
        assert f"\n#SBATCH --gres=gpu:{SLICE_TYPE}:1\n" in output
        assert output.endswith(f"Full report: gpueff {small}\n")
        assert "did not fail" not in output  # The plugin knows.
        assert "GPUEFF_QUIET" not in output  # A job that this one submits would inherit it.
        lab.gpueff("notify", "--send", user="root")
        assert [mail["X-RcptTo"] for mail in lab.mails()] == ["alice@example.org"]

    def test_srun_gets_one_summary_after_its_last_task(self, lab):
        work = f'[ "$SLURM_PROCID" != 1 ] || {{ {load(10, 4096, 8)}; echo last >&2; }}'
        script = f"{work}; env; srun --overlap -n1 true"
        job, seen = summarised_once(srun, lab, ONE_GPU, "-n3", script)
        assert seen.index("last\n") < seen.index(SUMMARY)
        assert f"--gres=gpu:{SLICE_TYPE}:1" in seen
        assert "#SBATCH" not in seen
        assert "SLURM_GPUEFF" not in seen
        assert lab.comment(job).startswith("gpueff1 ")

    @pytest.mark.parametrize("flags", ["--pty", "--export=NONE", "--nodes=2"])
    def test_other_kinds_of_srun(self, lab, flags):
        summarised_once(on_terminal, lab, f"srun {ONE_GPU} {flags} /bin/echo --jobid=1")

    def test_the_shell_of_salloc_gets_one(self, lab):
        shell = lab.root / "bin" / "brief-shell"
        write_program(shell, "#!/bin/sh\nsrun true; srun true\n")
        summarised_once(on_terminal, lab, f"SHELL={shell} salloc {ONE_GPU}")

    def test_a_look_into_a_running_job_gets_none_and_a_cancelled_job_does(self, lab):
        job, _ = summarised_once(cancelled, lab)
        lab.comment(job)
        assert lab.runs(job)[0]["state"] == "CANCELLED"

    def test_arrays_several_nodes_failures_and_cpu_jobs(self, lab):
        array, _ = summarised_once(sbatch, lab, load(50, 2000, 4), ONE_GPU, "--array=1-2")
        wide, _ = summarised_once(sbatch, lab, f"srun {load(50, 3000, 2)}", ONE_GPU, "--nodes=2")
        failed, _ = summarised_once(sbatch, lab, "exit 3", ONE_GPU)
        for job in (array, wide, failed):
            lab.comment(job)
        assert [run["gpus"][0]["mem_peak_mib"] for run in lab.runs(array)] == [2000, 2000]
        assert [gpu["node"] for gpu in lab.runs(wide)[0]["gpus"]] == ["n1", "n2"]
        assert lab.sacct(failed, "ExitCode") == [{"ExitCode": "3:0"}]
        assert sbatch(lab, "echo done", "--partition=cpu")[1] == "done\n"

    def test_a_failure_gets_no_smaller_gpu_and_data_no_summary(self, lab):
        light = load(10, 4096, 8)
        exited = lab.sbatch(f"{light}; exit 3", ONE_GPU)
        masked = lab.sbatch(f"{light}; echo 'CUDA out of memory' >&2; echo done", ONE_GPU)
        data = lab.sbatch("echo 1,2", ONE_GPU, "--output=result.csv")
        lab.wait(exited, masked, data)
        for job, reason in ((exited, "failed or was stopped"), (masked, "output with an error")):
            assert reason in " ".join(lab.output(job).split())
            assert "#SBATCH" not in lab.output(job)
        assert (lab.root / "home/alice/result.csv").read_text() == "1,2\n"

    @pytest.mark.parametrize(
        ("command", "summaries"),
        [
            ("-o rows.csv echo 1,2", 0),
            ("-orows.csv echo 1,2", 0),
            ("--output=rows.csv --export=NONE /bin/echo 1,2", 0),
            ("echo 1,2 > rows.csv 2>&1", 0),
            ("--out rows.csv -e rows.log echo 1,2; cat rows.log", 1),
            ("sh -c 'echo 1,2' -o other.csv > rows.csv", 1),
        ],
    )
    def test_data_that_srun_writes_gets_no_summary(self, lab, command, summaries):
        done = lab.run(f"rm -f rows.*; srun {ONE_GPU} {command}", "alice", input="")
        assert (lab.root / "home/alice/rows.csv").read_text() == "1,2\n"
        assert (done.stdout + done.stderr).count(SUMMARY) == summaries

    def test_quiet_jobs_are_still_recorded(self, lab):
        by_variable = {"env": {"GPUEFF_QUIET": "1"}}
        jobs = [
            lab.sbatch("echo done", ONE_GPU, "--gpueff=quiet"),
            lab.sbatch("#SBATCH --gpueff=QUIET\necho done", ONE_GPU),
            lab.sbatch("echo done", ONE_GPU, **by_variable),
        ]
        assert SUMMARY not in srun(lab, ONE_GPU, "--gpueff=quiet", "true")[1]
        assert (
            SUMMARY not in on_terminal(lab, f"SHELL=/bin/true salloc {ONE_GPU} --gpueff=quiet")[1]
        )
        assert SUMMARY not in srun(lab, ONE_GPU, "true", **by_variable)[1]
        summarised_once(srun, lab, ONE_GPU, "true", env={"GPUEFF_QUIET": "0"})
        lab.wait(*jobs)
        for job in jobs:
            assert lab.output(job) == "done\n"
            assert lab.comment(job).startswith("gpueff1 ")

    @pytest.mark.parametrize("program", ["sbatch", "srun"])
    def test_the_option_is_explained_and_checked(self, lab, program):
        assert "--gpueff=quiet" in lab.run([program, "--help"], "alice").stdout
        refused = lab.run([program, "--gpueff=loud", lab.root / "bin/mail"], "alice", check=False)
        assert refused.returncode
        assert '--gpueff takes only "quiet"' in refused.stderr

    def test_doctor_knows_the_release(self, lab):
        said = " ".join(lab.gpueff("doctor", user="root", check=False).stdout.split())
        assert "SPANK plugin, built for Slurm {}.{:02}".format(*slurm_version()) in said


def test_with_both_ways_everything_happens_once(make_lab, plugin):
    lab = make_lab(site(f"optional {plugin} hooks={{prefix}}/hooks"))
    calls = lab.root / "tmp" / "calls"
    calls.touch()
    calls.chmod(0o666)
    for name in STUBS:
        write_program(lab.root / "bin" / f"own-{name}", f"#!/bin/sh\necho {name} >> {calls}\n")
    lab.configure(hooks={n.replace("-", "_"): lab.root / "bin" / f"own-{n}" for n in STUBS})
    lab.gpueff("setup", "--prefix", lab.prefix, user="root")
    lab.edit_slurm_conf(HOOK_LINE.findall(lab.setup_output))
    job = held_job(lab, ONE_GPU, "--nodelist=n1")
    wait_measured(lab, job)
    assert len(recorders(lab)) == 1
    release(lab, job)
    lab.comment(job)
    assert sorted(calls.read_text().split()) == sorted(STUBS)
    (row,) = stored(lab, job)
    assert row["util_pct"] > 0
    summarised_once(sbatch, lab, "true", ONE_GPU)
    summarised_once(srun, lab, ONE_GPU, "true")
    assert sbatch(lab, "echo done", ONE_GPU, "--gpueff=quiet")[1] == "done\n"


class TestWithOtherStubs:
    """They lie where the plugin looks by default, in the lab's own /etc."""

    @pytest.fixture(scope="class")
    @classmethod
    def lab(cls, open_lab, plugin):
        # From 23.11, this has Slurm call the plugin in a clone of slurmstepd.
        flags = "config_overrides" + (",contain_spank" if slurm_version() >= (23, 11) else "")
        conf = (f"PluginDir={plugin.parent}:{plugin_dir()}", f"SlurmdParameters={flags}")
        nodes = {"nodes": [a100_node("n1")], "partitions": {"gpu": "Nodes=n1"}, "install": False}
        with open_lab(site("optional gpueff.so deadline_s=2", *conf, **nodes)) as lab:
            yield lab

    def job_with(self, lab, script):
        hooks = lab.path("/etc/gpueff/hooks", "n1")
        lab.run("rm -rf /etc/gpueff; mkdir -p /etc/gpueff/hooks", host="n1")
        for name in STUBS if script else ():
            write_program(hooks / name, script)
        job, output = sbatch(lab, "echo done", ONE_GPU)
        assert lab.sacct(job, "State,ExitCode") == [{"State": "COMPLETED", "ExitCode": "0:0"}]
        assert lab.drained_nodes() == {}
        return output

    @pytest.mark.parametrize(
        "script",
        [
            None,
            "no program",
            "#!/bin/sh\necho broken; exit 1",
            "#!/bin/sh\nkill -KILL $$",
            "#!/bin/sh\ntrap '' TERM; sleep 987",
            "#!/bin/sh\nkill -STOP $$",
            "#!/bin/sh\nyes",
        ],
        ids=["missing", "junk", "failing", "killed", "hanging", "stopped", "flooding"],
    )
    def test_no_job_suffers(self, lab, script):
        assert self.job_with(lab, script) == "done\n"
        lab.wait_for(lambda: not [p for p in lab.processes() if "sleep 987" in p.command])

    def test_the_summary_runs_as_the_user_and_stays_text(self, lab):
        script = (
            "#!/bin/sh\ngrep -E '^(Uid|Gid|Groups|CapEff)' /proc/self/status | xargs\n"
            r"ls /proc/self/fd | xargs; printf '%s\033[2J%%n\n' $1"
        )
        uid, gid = (lab.run(["id", flag, "alice"]).stdout.strip() for flag in ("-u", "-g"))
        assert self.job_with(lab, script).splitlines() == [
            "done",
            f"Uid: {f'{uid} ' * 4}Gid: {f'{gid} ' * 4}Groups: {gid} CapEff: {'0' * 16}",
            "0 1 2 3",  # The last is that of ls.
            "--spank?[2J%n",
        ]

    def test_a_plugin_for_another_release_is_skipped(self, lab, plugin, tmp_path):
        shutil.copytree(slurm_prefix() / "include/slurm", tmp_path / "include/slurm")
        header = tmp_path / "include/slurm/slurm_version.h"
        number = "0x{:02x}{:02x}".format(*slurm_version())
        header.write_text(header.read_text().replace(number, "0x1508"))
        current = plugin.read_bytes()
        stale = build(plugin.parent, SLURM_PREFIX=str(tmp_path))
        try:
            assert b"gpueff-spank built for Slurm 21.08\0" in stale.read_bytes()
            assert self.job_with(lab, "#!/bin/sh\necho ran") == "done\n"
            assert "--gpueff" not in lab.run(["sbatch", "--help"], "alice").stdout
        finally:
            plugin.write_bytes(current)


def plugin_dir():
    patterns = ("lib*/slurm/auth_munge.so", "lib/*/slurm-wlm/auth_munge.so")
    return next(path for each in patterns for path in slurm_prefix().glob(each)).parent
