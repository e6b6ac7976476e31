"""Several kinds of site on a real Slurm, which must accept the advice when it is pasted."""

import json

import pytest

from tests.gpueff.advice.sites import LIMITED, options, verdict_at
from tests.rigs.builders import make_run
from tests.rigs.lab import SLICE_TYPE, Node, Site, a100_node, mig_node
from tests.rigs.lab.helpers import load
from tests.rigs.standin import A100, RTX_3090, V100

pytestmark = pytest.mark.lab

SMALL, BUSY = load(seconds=8), load(util=90, seconds=8)
FIRST_GPU_ONLY = f"CUDA_VISIBLE_DEVICES=${{CUDA_VISIBLE_DEVICES%%,*}} {BUSY}"
TRIAL = {"advice": {"min_elapsed_s": 3}}

# These sites share one lab. Each has an account, which alone may use its partitions.
PARTITIONS = {
    "slices": {"gpu": "Nodes=n1", "mig": "Nodes=m1"},
    "typed": {"mixed": "Nodes=n1,v1,t1,g1,l1"},
    "untyped": {"plain": "Nodes=u1,u2,u3"},
    "capitals": {"upper": "Nodes=k1"},
    "limits": {
        "a100": "Nodes=n1 DefCpuPerGPU=20 DefMemPerGPU=81920",
        "rtx": "Nodes=r1 DefCpuPerGPU=4 DefMemPerGPU=61440",
    },
    "whole": {"nodes": "Nodes=w1 OverSubscribe=EXCLUSIVE"},
}
SITES = Site(
    nodes=[
        a100_node("n1", cpus=64, features="80gb"),
        mig_node("m1"),
        Node("v1", "gpu:tesla_v100:1", gpus=[V100()]),
        Node("t1", "gpu:tesla_t4:1"),
        Node("g1", "gpu:gtx_1080_ti:1"),
        Node("l1", "gpu:l40s:2", started=False),
        Node("u1", "gpu:1", gpus=[A100()], features="a100"),
        Node("u2", "gpu:1", features="a100_40g"),
        Node("u3", "gpu:1", features="a40"),
        Node("r1", "gpu:rtx3090:6", gpus=[RTX_3090()] * 6, memory_mib=512_000),
        Node("k1", "gpu:A100_SXM:2", gpus=[A100()] * 2),
        Node("w1", gpus=[A100()] * 2, features="a100"),
    ],
    partitions={
        name: f"{rules} AllowAccounts={account}"
        for account, partitions in PARTITIONS.items()
        for name, rules in partitions.items()
    },
    slurm_conf=["AccountingStorageEnforce=associations"],
    sacctmgr=[
        f"add account {','.join(PARTITIONS)}",
        f"add user alice account={','.join(PARTITIONS)}",
    ],
    settings={**TRIAL, "recorder": {"whole_node_partitions": ["nodes"]}},
)
JOBS = {
    "slices": (SMALL, "-A slices -p gpu --gres=gpu:a100:1 --constraint=80gb"),
    "from a100": (SMALL, "-A typed -p mixed --gres=gpu:a100:1"),
    "from v100": (SMALL, "-A typed -p mixed --gres=gpu:tesla_v100:1"),
    "untyped": (SMALL, "-A untyped -p plain --gres=gpu:1 --constraint=a100"),
    "within limits": (SMALL, "-A limits -p a100 --gres=gpu:a100:1 -c 4 --mem=32G"),
    "over limits": (SMALL, "-A limits -p a100 --gres=gpu:a100:1 -c 16 --mem=32G"),
    "gpu for cpus": (FIRST_GPU_ONLY, "-A limits -p rtx --gres=gpu:rtx3090:2 -c 8"),
    "gpu for nothing": (FIRST_GPU_ONLY, "-A limits -p rtx --gres=gpu:rtx3090:2"),
    "capitals": (FIRST_GPU_ONLY, "-A capitals -p upper --gres=gpu:A100_SXM:2"),
    "whole node": (f"CUDA_VISIBLE_DEVICES=0 {BUSY}", "-A whole -p nodes"),
}


def findings(lab, job_id, user="alice"):
    lab.wait(job_id)
    lab.comment(job_id)
    (run,) = json.loads(lab.gpueff(job_id, "--json", user=user).stdout)["runs"]
    return {finding["code"]: finding for finding in run["findings"]}


def lines_in_output(lab, job_id):
    return [line.split()[1] for line in lab.output(job_id).splitlines() if "#SBATCH" in line]


def landing(lab, old, advised, user="alice"):
    """The node on which Slurm would start a script with the advice pasted after its old lines."""
    lines = "".join(f"#SBATCH {option}\n" for option in (old, *advised))
    done = lab.run("sbatch --test-only", user=user, input=f"#!/bin/sh\n{lines}true\n")
    return done.stderr.split(" on nodes ")[1].split()[0]


def test_only_a_partition_that_this_user_may_use_on_the_same_terms(make_lab):
    """All of the partitions with T4s are barred to alice, and bob's group opens one of them."""
    t4_rules = {
        "group": "AllowGroups=bob",
        "account": "AllowAccounts=optics",
        "qos": "AllowQos=special",
        "course": "ReqResv=YES",
        "scavenger": "PreemptMode=CANCEL",
        "paid": "TRESBillingWeights=CPU=1,GRES/gpu=50",
        "capped": "QOS=no-t4",
        "bound": "AllowAccounts=physics",
    }
    open_to_alice = ",".join(("gpu", "kept", "open", *t4_rules.keys() - {"bound"}))
    nodes = [Node("t1", "gpu:t4:1"), Node("t2", "gpu:t4:1"), Node("f1", "gpu:a40:1")]
    lab = make_lab(
        Site(
            nodes=[a100_node("n1"), *nodes],
            partitions={
                "gpu": "Nodes=n1 PreemptMode=OFF",
                **{name: f"Nodes=t1 PreemptMode=OFF {rule}" for name, rule in t4_rules.items()},
                "kept": "Nodes=t2 PreemptMode=OFF",
                "open": "Nodes=f1 PreemptMode=OFF MaxTime=60",
            },
            slurm_conf=[
                "AccountingStorageEnforce=associations,limits,qos,wckeys",
                "TrackWCKey=yes",
                "PreemptType=preempt/partition_prio",
                "PreemptMode=CANCEL",
            ],
            slurmdbd_conf=["TrackWCKey=yes"],
            sacctmgr=[
                "add qos special,no-t4",
                "add account optics",
                "add user alice,bob account=optics wckey=grant",
                "modify user alice,bob set defaultaccount=optics",
                "delete user alice account=physics",
                f"add user alice account=physics partition={open_to_alice}",
            ],
            settings=TRIAL,
        )
    )
    lab.run("sacctmgr -i modify qos no-t4 set MaxTRESPerUser=gres/gpu:t4=0")
    lab.run("scontrol create reservation nodes=t2 users=root starttime=now duration=infinite")
    # Setup renews no inventory, and the jobs may end before the collector has.
    for folder in ("shared", "local"):
        (lab.prefix / folder / "inventory.json").unlink()
    lab.gpueff("setup", "--prefix", str(lab.prefix), user="root")
    old = "--gres=gpu:a100:1 --wckey=grant --qos=normal --time=5:00:00 -A"
    expected = {
        "alice": ("physics", "--partition=open --gres=gpu:a40:1 --time=01:00:00", "f1"),
        "bob": ("biology", "--partition=group --gres=gpu:t4:1", "t1"),
    }
    jobs = {
        user: lab.sbatch(SMALL, *old.split(), expected[user][0], user=user) for user in expected
    }
    for user, (account, advised, node) in expected.items():
        assert findings(lab, jobs[user], user)["too-large"]["sbatch"] == advised.split()
        assert landing(lab, f"{old} {account}", advised.split(), user) == node
        printed = lines_in_output(lab, jobs[user])
        assert printed[:2] == advised.split()[:2]


@pytest.fixture(scope="module")
def sites(open_lab):
    with open_lab(SITES) as lab:
        lab.gpueff("collect", user="root")
        yield lab, {name: lab.sbatch(job, *old.split()) for name, (job, old) in JOBS.items()}


@pytest.mark.parametrize(
    ("name", "code", "advised", "node"),
    [
        (
            "slices",
            "too-large",
            f"--partition=mig --gres=gpu:{SLICE_TYPE}:1 --constraint=",
            "m1",
        ),
        ("from a100", "too-large", "--partition=mixed --gres=gpu:tesla_t4:1", "t1"),
        ("from v100", "too-large", "--partition=mixed --gres=gpu:tesla_t4:1", "t1"),
        ("untyped", "too-large", "--partition=plain --gres=gpu:1 --constraint=a40", "u3"),
        ("within limits", "too-large", "--partition=rtx --gres=gpu:rtx3090:1", "r1"),
        ("capitals", "some-unused", "--gres=gpu:A100_SXM:1", "k1"),
        ("gpu for nothing", "some-unused", "--gres=gpu:rtx3090:1", "r1"),
    ],
)
def test_sbatch_accepts_the_advice(sites, name, code, advised, node):
    lab, jobs = sites
    found = findings(lab, jobs[name])
    assert {code: finding["sbatch"] for code, finding in found.items()} == {code: advised.split()}
    assert landing(lab, JOBS[name][1], advised.split()) == node


@pytest.mark.parametrize("name", ["from a100", "untyped", "within limits", "gpu for nothing"])
def test_the_jobs_output_has_the_same_lines(sites, name):
    lab, jobs = sites
    (finding,) = findings(lab, jobs[name]).values()
    assert lines_in_output(lab, jobs[name]) == finding["sbatch"]


def test_sbatch_accepts_more_cpus_and_a_smaller_gpu_together(sites):
    """The run is made up, because a loaded test machine cannot keep a CPU saturated."""
    lab, _ = sites
    advised = options(verdict_at(LIMITED, make_run(cpus=1)))
    assert {"--gres=gpu:rtx3090:1", "--cpus-per-task=4"} <= set(advised)
    assert landing(lab, "-A limits -p a100 --gres=gpu:a100:1 -c 1", advised) == "r1"


def test_cpus_beyond_a_limit_keep_a_job_where_it_is_and_excuse_its_second_gpu(sites):
    lab, jobs = sites
    assert list(findings(lab, jobs["over limits"])) == ["low-use"]
    assert findings(lab, jobs["gpu for cpus"]) == {}


def test_the_jobs_output_keeps_to_the_limits_too(sites):
    lab, jobs = sites
    findings(lab, jobs["over limits"])
    assert lines_in_output(lab, jobs["over limits"]) == []


def test_whole_nodes_are_to_be_packed(sites):
    lab, jobs = sites
    assert "pack more tasks" in findings(lab, jobs["whole node"])["some-unused"]["text"]


def test_gpus_lists_every_type_and_slurm_accepts_each_request(sites):
    lab, jobs = sites
    for job_id in jobs.values():
        findings(lab, job_id)
    held = lab.sbatch("sleep 300", "-A", "typed", "-p", "mixed", "--gres=gpu:a100:3")
    lab.wait_running(held)
    types = json.loads(lab.gpueff("gpus", "--json").stdout)["types"]
    table = lab.gpueff("gpus").stdout
    lab.run(["scancel", held])
    keys = ("model", "mem_mib", "mem_source", "count", "free")
    typed = {each["gres"]: [each[key] for key in keys] for each in types if each["gres"]}
    assert typed["a100"] == ["A100", 81920, "recorder", 4, 1]
    assert typed["tesla_v100"] == ["V100", 32768, "recorder", 1, 1]
    assert typed["A100_SXM"] == ["A100", 81920, "recorder", 2, 2]
    assert typed["l40s"] == ["L40S", 46068, "catalog", 2, 0]
    assert typed[SLICE_TYPE] == ["A100", 9728, "catalog", 7, 7]
    assert "Down or drained: L40S (2)." in table
    accounts = {name: account for account, names in PARTITIONS.items() for name in names}
    offers = [offer for each in types if not each["down"] for offer in each["offers"]]
    nodes = {landing(lab, f"-A {accounts[o['partition']]}", o["sbatch"]) for o in offers}
    assert nodes == {node.name for node in SITES.nodes if node.started}
