"""The same accounting through Slurm's commands and through pyslurm."""

import importlib.metadata
import json
import shutil

import pytest

from gpueff.slurm.release import parse_release
from tests.rigs.lab import Site, a100_node, slurm_version
from tests.rigs.lab.install import write_program

READ = """
import dataclasses, json, sys
from gpueff.settings.load import load_settings
from gpueff.slurm.accounting import rows_for_ids
print(json.dumps(list(map(dataclasses.asdict, rows_for_ids(load_settings().slurm, sys.argv[1:])))))
"""
WRITE = """
import json, sys
from gpueff.settings.load import load_settings
from gpueff.slurm.accounting import write_comments
write_comments(load_settings().slurm, "lab", json.loads(sys.argv[1]))
"""
RELEASE = "{}.{:02}".format


@pytest.fixture(scope="module")
def site(open_lab):
    with open_lab(Site([a100_node("n1"), a100_node("n2")], {"gpu": "Nodes=n[1-2]"})) as lab:
        (lab.root / "logged").mkdir()
        for name in ("sacct", "sacctmgr"):
            real = lab.run(f"command -v {name}").stdout.strip()
            logging = f'#!/bin/sh\necho {name} "$1" >> {lab.root}/tmp/calls\nexec {real} "$@"\n'
            write_program(lab.root / "logged" / name, logging)
        lab.run("ln -s $(which scontrol squeue sinfo) .", cwd=lab.root / "logged")
        lab.configure(slurm={"bin_dir": lab.root / "logged"})
        yield lab


@pytest.fixture(params=["commands", "pyslurm"])
def backend(request, site):
    if request.param == "pyslurm":
        try:
            built_for = parse_release(importlib.metadata.version("pyslurm")).name
        except importlib.metadata.PackageNotFoundError:
            built_for = None
        if built_for != RELEASE(*slurm_version()):
            pytest.skip("there is no pyslurm for this release of Slurm")
    site.configure(slurm={"backend": request.param})
    forget_calls(site)
    return request.param


def forget_calls(lab):
    (lab.root / "tmp/calls").write_text("")
    (lab.root / "tmp/calls").chmod(0o666)


def used_commands(lab):
    return bool(set((lab.root / "tmp/calls").read_text().splitlines()) - {"sacct --version"})


def read(lab, *ids):
    rows = json.loads(lab.run([lab.python, "-c", READ, *ids], "alice").stdout)
    return sorted(rows, key=lambda row: (row["job"]["job_id"], row["job"]["submit"]))


def write(lab, comments, user="gpueff"):
    lab.run([lab.python, "-c", WRITE, json.dumps(comments)], user, "admin")


def doctor_says(lab):
    return " ".join(lab.gpueff("doctor", user="root").stdout.split())


@pytest.fixture(scope="module")
def jobs(site):
    forget_calls(site)
    busy = "srun -n2 timeout 3 sh -c 'while :; do :; done'; srun -n1 true"
    options = ("-n2", "--gres=gpu:a100:2", "--mem=3G", "-t", "7", "-J", "a|b\nç", "--wckey=w")
    found = {
        "plain": site.sbatch(busy, *options),
        "array": site.sbatch("true", "--array=0-2"),
        "mixed": site.sbatch("#SBATCH -n1\n#SBATCH hetjob\n#SBATCH -n2\ntrue"),
        "failed": site.sbatch("exit 3", user="bob"),
        "cancelled": site.sbatch("true", "--hold"),
        "requeued": site.sbatch("sleep 600"),
    }
    site.wait_running(found["requeued"])
    site.run(["scontrol", "requeuehold", found["requeued"]])
    site.wait_for(lambda: site.states(found["requeued"]) == ["PENDING"])
    site.run(["scancel", found["cancelled"], found["requeued"]])
    site.wait(*found.values())
    site.wait_for(lambda: len(site.sacct(found["requeued"], "State", "-D")) == 2)
    site.comment(found["plain"])
    site.settle()
    return found


def test_a_job_is_read(site, jobs, backend):
    (row,) = read(site, jobs["plain"])
    job = row["job"]
    assert (job["name"], job["user"], job["account"]) == ("a|b\nç", "alice", "physics")
    assert (job["gpu_count"], job["gpu_types"], job["ram_mib"]) == (2, {"a100": 2}, 3072)
    assert (job["state"], job["time_limit_s"], job["batch"]) == ("COMPLETED", 420, True)
    assert row["comment"].startswith("gpueff1 ")
    assert used_commands(site) == (backend == "commands")


@pytest.mark.parametrize("kind", ["plain", "array", "mixed", "failed", "cancelled", "requeued"])
def test_every_field_is_as_sacct_has_it(site, jobs, backend, kind):
    rows = read(site, jobs[kind], "999999")
    site.configure(slurm={"backend": "commands"})
    wanted = read(site, jobs[kind])
    assert len(wanted) == {"array": 3, "mixed": 2, "requeued": 2}.get(kind, 1)
    for row, right in zip(rows, wanted, strict=True):
        # pyslurm gives each step's CPU time in whole seconds, and its tasks' mean of memory.
        for key, slack in (("cpu_time_s", 3), ("ram_used_mib", 0.01)):
            assert (row["job"].pop(key) or 0) == pytest.approx(
                right["job"].pop(key) or 0, abs=slack
            )
        assert row == right


def test_a_comment_reaches_its_job_alone(site, jobs, backend):
    write(site, {jobs["failed"]: f"by {backend}"})
    assert site.comment(jobs["failed"]) == f"by {backend}"
    assert used_commands(site) == (backend == "commands")
    write(site, {f"{jobs['array']}_2": backend, f"{jobs['mixed']}+0": backend})
    assert [row["comment"] for row in read(site, jobs["array"])] == ["", "", backend]
    assert [row["comment"] for row in read(site, jobs["mixed"])] == [backend, ""]


def test_a_refused_comment_and_one_for_no_job_do_no_harm(site, jobs, backend):
    write(site, {jobs["cancelled"]: "forged"}, "alice")
    assert read(site, jobs["cancelled"])[0]["comment"] != "forged"
    write(site, {"999999": "none", jobs["cancelled"]: backend})
    assert read(site, jobs["cancelled"])[0]["comment"] == backend


def test_a_run_goes_from_prolog_to_comment_and_doctor_names_the_back_end(site, backend):
    job = site.sbatch("gpu-load --util 50 --seconds 3", "--gres=gpu:1")
    assert site.comment(job).startswith("gpueff1 ")
    assert site.runs(job)[0]["state"] == "COMPLETED"
    site.settle()
    words = {"commands": "through Slurm's commands", "pyslurm": "through pyslurm"}
    assert words[backend] in doctor_says(site)


@pytest.mark.parametrize(
    ("version", "body", "reason"),
    [
        ("21.8.1", "raise SystemExit", "it is built for Slurm 21.08"),
        (None, "import os; os.abort()", "it ended with -6"),
        (None, "import os; os._exit(0)", "it ended with 0"),
        (None, "raise ImportError('libslurm.so.99')", "libslurm.so.99"),
    ],
)
def test_a_pyslurm_that_does_not_fit_gives_way_to_the_commands(site, jobs, version, body, reason):
    packages = next(site.root.glob("lib/*/site-packages"))
    folders = [packages / "pyslurm", packages / "pyslurm-0.dist-info"]
    for folder in folders:
        folder.mkdir()
    (folders[0] / "__init__.py").write_text(body)
    version = version or RELEASE(*slurm_version())
    (folders[1] / "METADATA").write_text(f"Name: pyslurm\nVersion: {version}\n")
    try:
        write(site, {jobs["failed"]: reason.lower()})
        assert read(site, jobs["failed"])[0]["comment"] == reason.lower()
        said = doctor_says(site)
    finally:
        for folder in folders:
            shutil.rmtree(folder)
    assert "through Slurm's commands: pyslurm cannot be used" in said
    assert reason in said
