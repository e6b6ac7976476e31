import json
from dataclasses import replace

import pytest

from gpueff.advice.judge import judge
from gpueff.base.errors import GpueffError
from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.fingerprint import fingerprint
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import load_inventory, publish_inventory
from gpueff.inventory.survey import survey
from gpueff.reports.site.gpu_types import type_entries, type_table
from gpueff.settings.load import settings_from
from gpueff.store.database import open_database, transaction
from gpueff.store.runs import save_run
from tests.gpueff.advice import sites
from tests.gpueff.advice.sites import cluster_of, inventory_of
from tests.rigs.builders import make_gpu, make_run

DEFAULTS = settings_from({})
PLAIN = "NodeName=n[1-3] Gres=gpu:a100:4\nPartitionName=gpu Nodes=ALL Default=YES\n"
A100_40 = recognise_device("NVIDIA A100-SXM4-40GB", 40960)
A100_80 = recognise_device("NVIDIA A100-SXM4-80GB", 81920)


def described(inventory):
    return {
        each.nodes: (each.hardware.label, each.hardware.mem_mib, each.hardware.mem_source)
        for each in inventory.types
    }


def test_the_configuration_wins_over_recorders_and_they_over_names():
    conf, seen = PLAIN.replace("a100", "a100_40gb"), {"n1": [("a100_40gb", A100_80)]}
    assert described(inventory_of(conf)) == {"n1,n2,n3": ("A100 40GB", 40960, "catalog")}
    assert described(inventory_of(conf, seen)) == {"n1,n2,n3": ("A100 80GB", 81920, "recorder")}
    site = {"gpus": {"A100_40GB": {"model": "H100 PCIe", "mem_mib": 80000}}}
    assert described(inventory_of(conf, seen, site=site)) == {
        "n1,n2,n3": ("H100 80GB", 80000, "configuration")
    }


def test_a_configured_size_picks_the_variant():
    (only,) = inventory_of(PLAIN, site={"gpus": {"a100": {"mem_mib": 81920}}}).types
    assert (only.hardware.label, only.hardware.bandwidth_gb_s) == ("A100 80GB", 1940)


def test_nodes_that_disagree_say_nothing_of_the_rest_and_cannot_be_told_apart():
    inventory = inventory_of(PLAIN, {"n1": [("a100", A100_80)], "n2": [("a100", A100_40)]})
    assert {nodes: facts[1] for nodes, facts in described(inventory).items()} == {
        "n1": 81920,
        "n2": 40960,
        "n3": None,
    }
    assert [each.offers[0].constraint for each in inventory.types] == [None] * 3


def test_a_nameless_node_says_nothing_of_another():
    inventory = inventory_of(PLAIN.replace(":a100", ""), {"n1": [(None, A100_80)]})
    assert described(inventory)["n2,n3"] == ("GPU", None, None)


def test_replaced_cards_are_forgotten():
    seen = {"n1": [("a100", A100_80)] * 4 + [("a100", A100_40)] * 4}
    assert described(inventory_of(PLAIN, seen))["n1,n2,n3"][1] == 81920


def test_slices_beside_whole_gpus_case_13():
    conf = PLAIN.replace("gpu:a100:4", "gpu:a:6(S:0-1),gpu:1g.10gb:28(S:0-1)")
    part = recognise_device("NVIDIA A100-SXM4-80GB MIG 1g.10gb", 9728)
    inventory = inventory_of(conf, {"n1": [(None, part), (None, A100_80)]})
    assert [(each.gres, each.count, each.hardware.label) for each in inventory.types] == [
        ("1g.10gb", 84, "A100 80GB 1g.10gb slice"),
        ("a", 18, "A100 80GB"),
    ]


def test_nodes_without_gres_are_known_by_the_configuration():
    conf = "NodeName=n[1-2]\nNodeName=c1\nPartitionName=q Nodes=n[1-2]\nPartitionName=c Nodes=c1"
    site = {"gpus": {"q": {"model": "A100 40GB", "per_node": 4}}}
    inventory = inventory_of(conf, site=site)
    (entry,) = type_entries(inventory, settings_from({"site": site}))
    assert (entry["gres"], entry["mem_mib"], entry["count"]) == (None, 40960, 8)
    assert entry["offers"][0]["sbatch"] == ["--partition=q", "--nodes=1"]
    assert [each.cpu_only_nodes for each in inventory.partitions.values()] == [0, 1]


def test_the_table():
    conf = f"""{sites.LIMITED}
        NodeName=x1 Gres=gpu:z9_64gb:2 State=DOWN
        NodeName=h1 Gres=gpu:h200:2
        PartitionName=lab Nodes=x1,r1 AllowAccounts=optics
        PartitionName=secret Nodes=h1 Hidden=YES"""
    assert type_table(type_entries(inventory_of(conf), DEFAULTS)) == TABLE.rstrip()


TABLE = """\
GPU          Memory  Total  Free  Partition  CPUs/GPU  RAM/GPU  Request
RTX 3090   24.0 GiB      8     -  rtx               4   60 GiB  --gres=gpu:rtx3090:1
                                  lab               8   62 GiB  --gres=gpu:rtx3090:1
A100              ?      4     -  gpu              20   80 GiB  --gres=gpu:a100:1
z9_64gb   ~64.0 GiB      2     -  lab              16  125 GiB  --gres=gpu:z9_64gb:1

Add --partition=NAME to the request.
Limited by account: lab.
Down or drained: z9_64gb (2).
~ nominal, from a name or a data sheet; no recorder has seen it yet
? unknown until a job is recorded there, or an admin configures it
"""


def test_stored_runs_give_memory_and_waits_which_outlast_the_database(tmp_path):
    settings = settings_from({"site": {"wait_days": 1e5}})
    runs = [
        make_run(job_id_raw=number, eligible=1_790_000_000 - wait_s)
        for number, wait_s in enumerate((60, 600, 9000))
    ]
    runs.append(make_run(make_gpu((60, 1, 1)), make_gpu((60, 1, 1)), job_id_raw=7, eligible=1))
    runs += [
        make_run(job_id_raw=10 + n, job_id=f"10_{n}", eligible=1_790_000_000 - 600 * n)
        for n in (1, 8, 9)
    ]
    with open_database(str(tmp_path / "db"), write=True) as db:
        with transaction(db):
            for run in runs:
                save_run(db, run)
        first = survey(cluster_of(PLAIN), settings, db, Inventory())
    for inventory in (first, survey(cluster_of(PLAIN), settings, None, first)):
        assert described(inventory) == {"n1,n2,n3": ("A100 80GB", 81920, "recorder")}
        assert inventory.types[0].offers[0].wait_s == 600


def test_the_fingerprint_follows_types_and_rules_but_not_the_day():
    inventory = inventory_of(sites.SLICES)
    before = fingerprint(inventory, DEFAULTS)
    inventory.time, inventory.types[0].free, inventory.types[0].offers[0].wait_s = 1, 2, 3
    assert fingerprint(inventory, DEFAULTS) == before
    assert fingerprint(replace(inventory, types=inventory.types[1:]), DEFAULTS) != before
    assert fingerprint(inventory, settings_from({"advice": {"low_use_pct": 5}})) != before


@pytest.fixture
def silent_slurm(tmp_path, monkeypatch):
    """Settings for a cluster that has a slurm.conf, and a controller that does not answer."""
    monkeypatch.delenv("SLURM_CONF", raising=False)
    (tmp_path / "scontrol").write_text("#!/bin/sh\necho 'Unable to contact' >&2; exit 1\n")
    (tmp_path / "scontrol").chmod(0o755)
    (tmp_path / "slurm.conf").write_text(f"ClusterName=Lab\n{sites.SLICES}")
    (tmp_path / "shared").mkdir()
    slurm = {"bin_dir": str(tmp_path), "conf": str(tmp_path / "slurm.conf")}
    return settings_from({"slurm": slurm}, str(tmp_path))


def test_slurm_conf_serves_before_the_controller_answers(silent_slurm, tmp_path):
    assert load_inventory(silent_slurm, "lab").types == []
    publish_inventory(silent_slurm, None)
    for cluster, path in (("lab", None), (None, None), ("lab", tmp_path / "shared/inventory.json")):
        assert load_inventory(silent_slurm, cluster, path).types[0].gres == sites.SLICE
    assert load_inventory(silent_slurm, "beta").types == []


def test_another_cluster_keeps_its_entry(silent_slurm, tmp_path):
    publish_inventory(silent_slurm, None)
    (tmp_path / "slurm.conf").write_text(f"ClusterName=beta\n{PLAIN}")
    publish_inventory(silent_slurm, None)
    content = json.loads((tmp_path / "shared/inventory.json").read_text())
    assert content["format"] == 1
    assert [each["cluster"] for each in content["clusters"]] == ["beta", "lab"]


def test_without_any_slurm_nothing_is_published(silent_slurm, tmp_path):
    (tmp_path / "slurm.conf").unlink()
    with pytest.raises(GpueffError, match=r"Slurm does not answer, and .* cannot be read"):
        publish_inventory(silent_slurm, None)


@pytest.mark.parametrize(
    "content", ["", "[1]", '{"format": 9}', '{"format":1,"clusters":[{"types":3}]}']
)
def test_a_broken_file_is_an_empty_inventory(tmp_path, content):
    (tmp_path / "copy").write_text(content)
    assert load_inventory(DEFAULTS, "lab", str(tmp_path / "copy")) == Inventory("lab")


def test_private_nodes_are_not_named_and_advice_does_without(silent_slurm, tmp_path):
    head = "ClusterName=lab\nPrivateData=nodes\nNodeName=DEFAULT CPUs=8 RealMemory=64000\n"
    (tmp_path / "slurm.conf").write_text(head + sites.SLICES)
    publish_inventory(silent_slurm, None)
    assert "m1" not in (tmp_path / "shared/inventory.json").read_text()
    assert sites.options(judge(make_run(), load_inventory(silent_slurm), silent_slurm))
