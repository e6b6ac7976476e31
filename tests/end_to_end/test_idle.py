"""Idle jobs on a real Slurm of several hosts: one cancelled, others spared."""

from tests.reports.notify.relay import words_of
from tests.rigs.lab import MAIL_SETTINGS, Site

SETTINGS = {
    "mail": MAIL_SETTINGS,
    "recorder": {"interval_s": 1, "live_interval_s": 4},
    "idle": {"warn_after_s": 6, "cancel": "on", "cancel_after_s": 3, "max_reading_age_s": 30},
}
WORK = "gpu-load --util 80"


def test_an_idle_job_is_cancelled_and_one_that_resumed_is_spared(make_lab):
    lab = make_lab(Site(settings=SETTINGS, several_hosts=True))
    gpu, go = "--gres=gpu:1", lab.home("bob") / "go"
    idle = lab.sbatch("srun sleep 900", gpu, "-N2", "-J", "a|b\nc")
    # The last task has the array's own raw id; cancelling by that would end its sibling too.
    array = lab.sbatch(f'[ "$SLURM_ARRAY_TASK_ID" = 2 ] && sleep 900; {WORK}', gpu, "--array=1-2")
    half_used = lab.sbatch(f"{WORK} --gpu 0", "--gres=gpu:2")
    resume = f"until [ -e {go} ]; do sleep 0.1; done; {WORK} --seconds 2; rm -f {go}; {WORK}"
    resumed = lab.sbatch(resume, gpu, user="bob")
    suspended = lab.sbatch("sleep 900", gpu, user="bob")
    for job in (suspended, idle, array, half_used, resumed):
        lab.wait_running(job)
    lab.run(["scontrol", "suspend", suspended])

    def all_are_due_a_warning():
        shown = " ".join(lab.gpueff("notify", user="root").stdout.split())
        return all(f" {job} (" in shown for job in (idle, f"{array}_2", resumed))

    lab.wait_for(all_are_due_a_warning)
    lab.gpueff("notify", "--send", user="root")
    warnings = {mail["X-RcptTo"]: words_of(mail) for mail in lab.mails()}
    assert f"{idle} (a|b\\nc): 2 GPUs, idle for" in warnings["alice@example.org"]
    assert "It will be cancelled after" in warnings["bob@example.org"]
    assert f"{suspended} (" not in warnings["bob@example.org"]

    lab.wait_for(lambda: f"Would cancel job {resumed} " in lab.gpueff("notify", user="root").stdout)
    lab.run("sacctmgr -i modify user gpueff set adminlevel=none")
    refused = lab.gpueff("notify", "--send", user="root", check=False)
    assert (refused.returncode, len(lab.mails())) == (1, 2)
    lab.run("sacctmgr -i modify user gpueff set adminlevel=operator")
    assert "scancel" in refused.stderr.splitlines()[-1]

    # Bob resumes at the last moment, when the live records still condemn his job.
    go.touch()
    lab.wait_for(lambda: not go.exists())
    done = lab.gpueff("notify", "--send", user="root")

    assert f"Cancelled job {idle} of alice" in done.stdout
    lab.wait(idle, f"{array}_2")
    assert lab.sacct(idle, "State")[0]["State"].startswith("CANCELLED")
    assert [lab.states(job) for job in (resumed, half_used, array)] == [["RUNNING"]] * 3
    *_, notice = lab.mails()
    assert notice["Subject"] == "2 of your jobs on lab were cancelled: idle GPUs"
    assert len(lab.mails()) == 3
    assert notice["Subject"] in lab.gpueff(idle, "--explain").stdout
    assert lab.drained_nodes() == {}
