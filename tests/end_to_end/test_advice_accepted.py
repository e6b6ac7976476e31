"""Seeded mixes of requests on a real Slurm: with the advice followed, each still gets its RAM.

Slurm's rows are real and the readings constructed, so no job has to last.
"""

import json
import random
import re
import time
from dataclasses import replace
from fnmatch import fnmatchcase

import pytest

from gpueff.advice.judge import judge
from gpueff.inventory.published import Published
from gpueff.model.codec import decode
from gpueff.model.run import Run
from gpueff.reports.job.guidance import advice_lines
from gpueff.settings.load import settings_from
from gpueff.slurm.sacct import FIELDS, new_delimiter, parse_rows
from tests.gpueff.advice.sites import T4
from tests.rigs.builders import make_gpu, make_run
from tests.rigs.lab import Node, Site

pytestmark = pytest.mark.lab

HOUR = 3600
MIXES, HOST_MIXES = 60, 24
USED_MIB = 4000
A100S = {"gres": "gpu:a100:4", "features": "80gb,ib", "cpus": 64, "memory_mib": 512_000}
OWN = {
    "plain": "",
    "per-gpu": "DefCpuPerGPU=4 DefMemPerGPU=20480",
    "per-node": "DefMemPerNode=10240",
    "capped": "MaxMemPerCPU=8192",
}
SITE = Site(
    nodes=[
        Node("n1", **A100S),
        Node("n2", **A100S),
        Node("t1", "gpu:t4:4", features="ib,t4", cpus=64, memory_mib=512_000),
    ],
    partitions={
        **{name: f"Nodes=n[1-2] {rules}" for name, rules in OWN.items()},
        "small": "Nodes=t1 DefMemPerCPU=1024 MaxMemPerCPU=16384",
    },
    hooks=False,
)


def request(rng):
    """Options, and what the job then does: it is light, starved, or leaves GPUs or a node idle."""
    kind = rng.choice(["light", "starved", "spare", "idle node"])
    nodes = 2 if kind == "idle node" else rng.choice([1, 1, 2]) if kind == "spare" else 1
    count = 1 if kind == "starved" else 2 if kind == "spare" else rng.choice([1, 2])
    typed = rng.choice(["", "a100:"])
    gpus = rng.choice(
        [
            f"--gres=gpu:{typed}{count}",
            f"--gres=gpu:{typed}{count} --ntasks={count * nodes} --ntasks-per-gpu=1",
            f"--gpus={typed}{count * nodes} --ntasks-per-node=1",
            f"--gpus-per-node={typed}{count}",
            f"--gpus-per-node={typed}{count} --ntasks={count * nodes}",
            f"--gpus-per-task={typed}1 --ntasks-per-node={count}",
            f"--gpus-per-socket={typed}{count} --sockets-per-node=1",
        ]
    )
    each = 1 if kind == "starved" else rng.choice([1, 4])
    cpus = rng.choice(["", f"--cpus-per-task={each}", f"--cpus-per-gpu={each}"])
    ram = rng.choice(["", "--mem=6G", "--mem=40G", "--mem-per-cpu=7G", "--mem-per-cpu=30G"])
    ram = rng.choice([ram, ram, "--mem-per-gpu=6G"])
    feature = rng.choice(["", "", "--constraint=80gb", "--constraint=80gb&ib"])
    place = f"--partition={rng.choice(list(OWN))} --nodes={nodes}"
    return kind, f"{place} {gpus} {cpus} {ram} {feature}".split()


def host_request(rng):
    """Options of a job that dies on a full T4, or that leaves many CPUs and much RAM unused."""
    kind, count = rng.choice(["full", "greedy", "greedy and light"]), rng.choice([1, 1, 2])
    gpus = rng.choice(["--gres=gpu:", "--gpus=", "--gpus-per-node="]) + str(count)
    if kind == "full":
        cpus = rng.choice(["", "--cpus-per-task=4", "--cpus-per-gpu=2", "--constraint=t4"])
        ram = rng.choice(["", "--mem=6G", "--mem-per-cpu=3G", "--mem-per-gpu=6G"])
        return kind, f"--partition=small --nodes=1 {gpus} {cpus} {ram}".split()
    cpus = rng.choice(
        [
            "--cpus-per-task=48",
            f"--cpus-per-gpu={48 // count}",
            f"--ntasks-per-node={count} --cpus-per-task={48 // count}",
        ]
    )
    ram = rng.choice(["", "--mem=6G", "--mem=350G", "--mem-per-cpu=7G"])
    return kind, f"--partition={rng.choice(list(OWN))} --nodes=1 {gpus} {cpus} {ram}".split()


def submit(lab, scripts):
    """Each script's job id, or sbatch's complaint. One shell submits them all."""
    loop = 'for each; do printf %s "$each" | sbatch --parsable -o /dev/null 2>&1 | tail -n1; done'
    texts = ["\n".join(["#!/bin/sh", *lines, "true\n"]) for lines in scripts]
    return lab.run(["sh", "-c", loop, "sh", *texts], "alice").stdout.splitlines()


def allocations(lab, ids):
    """By job id, from sacct. A job that Slurm takes but can never start is left out."""

    first_seen = {}

    def settled():
        queue = lab.run(["squeue", "-h", "-o", "%i %r"]).stdout
        reasons = {reason for reason in queue.split()[1::2] if "Limit" not in reason}
        still_s = time.monotonic() - first_seen.setdefault(queue, time.monotonic())
        # Slurm 24.11 lets some such jobs wait for "Resources" on an empty cluster.
        return reasons <= {"BadConstraints"} or ("None" not in reasons and still_s > 20)

    def accounted():
        delimiter = new_delimiter()
        words = ["sacct", "-anp", f"--delimiter={delimiter}", "-o", ",".join(FIELDS)]
        output = lab.run([*words, "-j", ",".join(ids)], env={"SLURM_TIME_FORMAT": "%s"}).stdout
        jobs = {row.job.job_id: row.job for row in parse_rows(output, delimiter)}
        stuck = set(lab.run(["squeue", "-h", "-o", "%i"]).stdout.split())
        ended = {job_id: job for job_id, job in jobs.items() if job.end and job.nodes}
        return ended.keys() | stuck >= set(ids) and ended

    lab.wait_for(settled, "the jobs to end")
    return lab.wait_for(accounted, "the jobs' rows")


def run_of(job, kind):
    cpu_s = job.cpus * HOUR if kind == "starved" else 0.1 * HOUR
    used = {"cpu_time_s": cpu_s, "ram_used_mib": 0.8 * job.ram_mib / len(job.nodes)}
    if "greedy" in kind:
        used["ram_used_mib"] = USED_MIB
    job = replace(job, **used, elapsed_s=HOUR, end=job.start + HOUR, state="COMPLETED")
    job.step_failed = False
    records = []
    for node in job.nodes:
        is_light = kind in ("light", "starved", "greedy and light")
        busy = make_gpu((HOUR, 10 if is_light else 95, 4096), **T4 if kind == "full" else {})
        gpus = [make_gpu((HOUR, 0, 0))] * (job.gpu_count // len(job.nodes))
        if kind in ("full", "greedy"):
            gpus = [busy] * len(gpus)
        elif kind != "idle node":
            gpus[0] = busy
        elif node == job.nodes[0]:
            gpus = [busy] * len(gpus)
        records += make_run(*gpus, nodes=[node], start=job.start).records
    records[0].out_of_memory = kind == "full"
    return Run(job, records)


def followed(old, verdict):
    """The script's lines once its user has removed what the report names, and pasted the rest."""
    shown = advice_lines(verdict)
    sentences = re.findall(r"(?:delete|leave out) any (.*?), and (?:add|use):", " ".join(shown))
    names = re.findall(r"--[\w*-]+", " ".join(sentences))
    kept = [o for o in old if not any(fnmatchcase(o.partition("=")[0], name) for name in names)]
    return directives(kept) + [line for line in shown if line.startswith("#SBATCH")]


def directives(options):
    return [f"#SBATCH {option}" for option in options]


def test_sbatch_accepts_the_advice_and_the_job_keeps_its_ram(make_lab):
    lab = make_lab(SITE)
    lab.gpueff("collect", user="root")
    (path,) = lab.root.glob("**/shared/inventory.json")
    inventory = decode(Published, path.read_bytes()).of(None)
    rng = random.Random(1)
    mixes = [request(rng) for _ in range(MIXES)]
    mixes += [host_request(rng) for _ in range(HOST_MIXES)]
    ids = submit(lab, [directives(old) for _, old in mixes])
    jobs = allocations(lab, [job_id for job_id in ids if job_id.isdecimal()])
    cases = []
    for job_id, (kind, old) in zip(ids, mixes, strict=True):
        if job_id in jobs:
            verdict = judge(run_of(jobs[job_id], kind), inventory, settings_from({}))
            if any(finding.change for finding in verdict.findings):
                cases.append((jobs[job_id], kind, old, followed(old, verdict)))
    assert len(cases) > MIXES / 2
    assert {kind for _, kind, *_ in cases} == {kind for kind, _ in mixes}

    ids = submit(lab, [lines for *_, lines in cases])
    after = allocations(lab, [job_id for job_id in ids if job_id.isdecimal()])
    wrong = []
    for job_id, (job, kind, old, lines) in zip(ids, cases, strict=True):
        new = after.get(job_id)
        if new is None or not is_as_advised(job, new, kind):
            got = new and (new.nodes, new.gpu_count, new.cpus, new.ram_mib)
            wrong.append((" ".join(old), job.cpus, job.ram_mib, " ".join(lines), job_id, got))
    assert not wrong, json.dumps(wrong, indent=1)


def is_as_advised(old, new, kind):
    if "greedy" in kind:
        return new.cpus <= 16 * new.gpu_count and new.ram_mib >= 1.5 * USED_MIB
    keeps_ram = new.ram_mib / len(new.nodes) >= old.ram_mib / len(old.nodes)
    changed = {
        "light": new.nodes == ["t1"] or new.gpu_count < old.gpu_count,
        "starved": new.cpus > old.cpus and new.ram_mib == old.ram_mib,
        "spare": new.gpu_count == len(old.nodes),
        "idle node": len(new.nodes) == 1,
        "full": new.nodes != ["t1"] and new.gpu_count == old.gpu_count and new.cpus >= old.cpus,
    }
    return keeps_ram and changed[kind]
