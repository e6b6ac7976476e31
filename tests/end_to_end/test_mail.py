"""Digests, pauses and Slurm's own mail, on a real Slurm."""

import time

import pytest

from tests.reports.notify.relay import text_of, words_of
from tests.rigs.lab import MAIL_SETTINGS, SLICE_TYPE, Site
from tests.rigs.lab.install import write_program

WASTEFUL = "gpu-load --util 10 --mem-mib 4096 --seconds 12"
SETTINGS = {
    "mail": MAIL_SETTINGS,
    "advice": {"min_elapsed_s": 5},
    "notify": {"min_wasted_gpu_hours": 0},
}


@pytest.fixture(scope="module")
def site(open_lab):
    with open_lab(Site(settings=SETTINGS)) as lab:
        chain(lab, lab.root / "bin" / "mail")
        lab.edit_slurm_conf([f"MailProg={lab.prefix}/hooks/mailprog"])
        yield lab


def chain(lab, program):
    lab.configure(hooks={"mailprog": program})
    lab.gpueff("setup", "--prefix", lab.prefix, user="root")


@pytest.fixture
def lab(site):
    site.clear_mails()
    return site


def slurm_mail(lab, *words):
    def arrived():
        return [mail for mail in lab.mails() if all(word in mail["Subject"] for word in words)]

    (mail,) = lab.wait_for(arrived, f"a mail about {words}")
    return text_of(mail)


def test_wasteful_jobs_are_mailed_once_unless_their_user_has_paused(lab):
    job = lab.sbatch(WASTEFUL, "--gres=gpu:1", "-J", "train")
    busy = lab.sbatch("gpu-load --util 95 --mem-mib 70000 --seconds 12", "--gres=gpu:1")
    parts = ["--gres=gpu:1", "-w", "n1", ":", "--gres=gpu:1", "-w", "n2"]
    hetjob = lab.sbatch("srun --het-group=0,1 sleep 12", *parts, user="bob")
    lab.gpueff("snooze", user="bob")
    lab.run(["touch", "-d", "next month", lab.prefix / "shared/snooze/x"], user="bob")
    alice = lab.run("id -u alice").stdout.strip()
    lab.run(["mv", lab.prefix / "shared/snooze/x", lab.prefix / "shared/snooze" / alice], "bob")
    lab.wait(job, busy, hetjob)

    assert f"--gres=gpu:{SLICE_TYPE}:1" in lab.gpueff("notify", user="root").stdout
    assert lab.mails() == []
    lab.gpueff("notify", "--send", user="root")
    assert lab.gpueff("notify", "--send", user="root").stdout == "No mail is due.\n"
    (mail,) = lab.mails()
    assert mail["X-RcptTo"] == "alice@example.org"
    assert f"train (job {job})" in words_of(mail)
    lines = [line for line in text_of(mail).splitlines() if line.startswith("#SBATCH")]
    assert f"#SBATCH --gres=gpu:{SLICE_TYPE}:1" in lines
    script = "\n".join(["#!/bin/sh", *lines, "true"])
    assert "partition mig" in lab.run("sbatch --test-only", "alice", input=script).stderr
    assert mail["Subject"] in lab.gpueff(job, "--explain").stdout
    assert mail["Subject"] not in lab.gpueff(busy, "--explain").stdout

    assert "only an admin" in lab.gpueff("notify", "--send", check=False).stderr

    lab.comment(hetjob)
    lab.gpueff("snooze", "--off", user="bob")
    lab.configure(mail={"smtp_host": None})  # The lab's own sendmail.
    lab.gpueff("notify", "--send", user="root")
    _, mail = lab.mails()
    assert mail["X-RcptTo"] == "bob@example.org"
    assert "one of your jobs" in words_of(mail)


def test_a_name_that_another_user_took_does_not_stop_a_pause(lab):
    taken = lab.prefix / "shared/snooze" / lab.run("id -u alice").stdout.strip()
    lab.run(["ln", "-sfn", "/etc/passwd", taken], user="bob")
    assert "is paused" in lab.gpueff("snooze").stdout
    (own,) = taken.parent.glob(f"{taken.name}.*")
    assert own.stat().st_mtime > time.time()
    lab.gpueff("notify", "--send", user="root")
    assert own.exists()
    assert not taken.is_symlink()


def test_slurms_end_and_fail_mail_gets_the_report_and_other_mail_does_not(lab):
    gpu, short = "--gres=gpu:1", "gpu-load --util 40 --seconds 6"
    ended = lab.sbatch(short, gpu, "--mail-type=BEGIN,END", "-J", "~!id")
    failed = lab.sbatch(f"{short}; exit 3", gpu, "--mail-type=FAIL")
    array = lab.sbatch(short, gpu, "--array=1-2", "--mail-type=END")
    tasks = lab.sbatch(short, gpu, "--array=1-2", "--mail-type=END,ARRAY_TASKS")
    hetjob = lab.sbatch("srun --het-group=1 " + short, "-p", "cpu", "--mail-type=END", ":", gpu)
    assert slurm_mail(lab, f"Job_id={ended} ", "Began").strip() == ""
    assert "GPU Efficiency" in slurm_mail(lab, f"Job_id={ended} ", "Ended")
    assert "State: FAILED" in slurm_mail(lab, f"Job_id={failed} ")
    assert "Tasks: 2 COMPLETED" in slurm_mail(lab, f"Job_id={array}_* ")
    assert f"Job ID: {tasks}_2 " in slurm_mail(lab, f"Job_id={tasks}_2 ")
    assert "GPU Efficiency" in slurm_mail(lab, f"Job_id={hetjob} ")


def test_the_mail_of_a_time_limit_gets_the_report(lab):
    """Slurm looks at time limits only twice a minute, so this calls the hook as Slurm would."""
    lab.wait(job := lab.sbatch("gpu-load --util 40 --seconds 3", "--gres=gpu:1"))
    env = {
        "SLURM_JOB_MAIL_TYPE": "Reached time limit",
        "SLURM_JOB_ID": job,
        "SLURM_JOB_UID": lab.run("id -u alice").stdout.strip(),
        "SLURM_JOB_PARTITION": "gpu",
    }
    subject = f"Slurm Job_id={job} Name=sbatch Reached time limit"
    lab.run([lab.prefix / "hooks/mailprog", "-s", subject, "alice"], host="admin", env=env)
    assert "GPU Efficiency" in slurm_mail(lab, subject)


def test_whatever_a_user_leaves_among_the_pauses_is_removed_and_nothing_else(lab):
    snoozes, kept = lab.prefix / "shared/snooze", lab.home("bob") / "kept"
    deep = "/".join(["d"] * 1500)
    litter = f"""mkdir -p {kept} && touch {kept}/file && chmod 500 {kept} && cd {snoozes} &&
        mkdir -p -- -rf/locked deep/{deep} && touch -- -rf/locked/file && ln -s {kept} deep/link &&
        ln -s {kept} link && chmod 0 -- -rf/locked -rf"""
    lab.run(litter, "bob")
    lab.gpueff("notify", "--send", "--only", "idle", user="root")
    assert [path.name for path in snoozes.iterdir() if not path.name[0].isdecimal()] == []
    assert (kept / "file").exists()
    assert kept.stat().st_mode & 0o777 == 0o500


def test_mail_about_a_job_without_gpus_or_a_start_does_not_wait(lab):
    lab.configure(mail={"record_wait_s": 90})
    started = time.monotonic()
    cpu = lab.sbatch("true", "-p", "cpu", "--mail-type=END")
    held = lab.sbatch("true", "--gres=gpu:1", "--hold", "--mail-type=END")
    lab.run(["scancel", held])
    assert slurm_mail(lab, f"Job_id={cpu} ").strip() == ""
    assert slurm_mail(lab, f"Job_id={held} ").strip() == ""
    assert time.monotonic() - started < 90


def test_the_mail_goes_without_a_record_and_with_a_broken_configuration(lab):
    lab.configure(mail={"record_wait_s": 1}, recorder={"partitions": ["mig"]})
    job = lab.sbatch("sleep 8", "--gres=gpu:1", "--mail-type=END")
    lab.wait_running(job)
    lab.settle()  # The recorder has declined the job.
    lab.configure(recorder={"partitions": None})
    assert f"Run: gpueff {job}" in slurm_mail(lab, f"Job_id={job} ")
    lab.config.write_text("broken [")
    job = lab.sbatch("true", "--gres=gpu:1", "--mail-type=END")
    assert slurm_mail(lab, f"Job_id={job} ").strip() == ""


def test_a_closed_site_with_its_own_mail_program(make_lab):
    closed = {"service": {"access": "closed"}, "comment": {"format": "text"}}
    lab = make_lab(Site(settings={**SETTINGS, **closed}))
    own = lab.root / "bin" / "own-mail"
    body = 'printf "Our words.\\n%s\\n" "$GPUEFF_REPORT"'
    write_program(own, f'#!/bin/sh\n{body} | {lab.root}/bin/mail "$@"\n')
    chain(lab, own)
    lab.edit_slurm_conf([f"MailProg={lab.prefix}/hooks/mailprog"])
    job = lab.sbatch(WASTEFUL, "--gres=gpu:1", "--mail-type=END")
    text = slurm_mail(lab, f"Job_id={job} ")
    assert text.startswith("Our words.\n")
    assert "GPU Efficiency" in text
    lab.comment(job)

    lab.gpueff("notify", "--send", user="root")
    assert lab.mails()[-1]["Subject"] in lab.gpueff(job, "--explain").stdout
    (copy,) = lab.prefix.glob("shared/mail/*/sent/*")
    assert lab.run(["cat", copy], user="bob", check=False).returncode

    lab.configure(comment={"format": None})
    job = lab.sbatch("true", "--gres=gpu:1", "--mail-type=END")
    assert f"For yours, run: gpueff {job}" in slurm_mail(lab, f"Job_id={job} ")


def test_slurms_coordinator_hears_of_an_ignored_digest(lab):
    lab.configure(notify={"copy_coordinators_after": 1, "min_days_between": 0})
    (account,) = lab.run("sacctmgr -nP show user bob format=defaultaccount").stdout.split()
    lab.run(f"sacctmgr -i add coordinator account={account} names=alice")
    for _ in range(2):
        lab.clear_mails()
        lab.wait(job := lab.sbatch("sleep 7", "--gres=gpu:1", "-J", "dock", user="bob"))
        lab.comment(job)
        lab.gpueff("notify", "--send", user="root")
        lab.run("sleep 1")  # Slurm has whole seconds, and the next job must follow the mail.
    (copy,) = [mail for mail in lab.mails() if "Jobs of bob" in mail["Subject"]]
    assert copy["X-RcptTo"] == "alice@example.org"
    assert f"dock (job {job})" in words_of(copy)
