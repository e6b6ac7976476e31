import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.base.units import clock_time
from gpueff.model.limits import Partition, Qos
from gpueff.slurm.associations import add_subaccounts, barred_places, private_data, read_qos, rows
from gpueff.slurm.cluster import lines_of
from gpueff.slurm.gres_text import gres_counts
from gpueff.slurm.nodes import read_node
from gpueff.slurm.partitions import time_limit_s
from tests.gpueff.advice.sites import cluster_of

ASSOCIATIONS = """\
physics|||root|normal
optics|||physics|normal
physics|alice|||high,normal
physics|alice|mig||normal
optics|bob|gpu||normal
"""


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("gpu:a:6(S:0-1),gpu:1g.10gb:28(S:0-1)", {"a": 6, "1g.10gb": 28}),
        ("gpu:2(S:0-1),mps:1K(S:0-1)", {None: 2}),
        ("gpu:3090:2,VramPerGpu:no_consume:24G", {"3090": 2}),
        ("gpu:tesla:3(IDX:0,2-3),gpu:(null):1(IDX:N/A)", {"tesla": 3, None: 1}),
        ("gpu:a40:2(S:0),gpu:a40:2(S:1),shard:a40:0(0/80,0/80)", {"a40": 4}),
        ("gpu:a100_2g.20gb", {"a100_2g.20gb": 1}),
        ("gpu:0", {}),
        ("(null)", {}),
    ],
)
def test_gres(text, counts):
    assert gres_counts(text) == counts


@given(st.text("gpu:,()nl019K/", max_size=40))
def test_any_gres_can_be_read(text):
    assert all(count > 0 for count in gres_counts(text).values())


@pytest.mark.parametrize(
    ("used", "taken"),
    [("gpu:a:1(IDX:0),shard:a:2(0/8,1/8,1/8,0/8)", 3), ("gpu:a:0(IDX:N/A),shard:9", 2)],
)
def test_a_gpu_with_a_shard_in_use_is_taken(used, taken):
    node = read_node("n1", {"gres": "gpu:a:4,shard:a:32", "gresused": used, "cpualloc": "1"})
    assert node.taken == {"a": taken}


def test_a_reason_cannot_change_a_node():
    (line,) = lines_of("NodeName=n1 Gres=gpu:2 State=IDLE+POWERED_DOWN Reason=was State=DOWN")
    assert read_node("n1", line).up


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30", 1800), ("30:15", 1815), ("2-0", 172800), ("1-2:03", 93780), ("UNLIMITED", None)],
)
def test_time_limits(text, seconds):
    assert time_limit_s(text) == seconds


@given(st.integers(1, 10**8))
def test_a_written_time_is_read_back(seconds):
    assert time_limit_s(clock_time(seconds)) == seconds


def test_qos_limits_take_the_tightest():
    text = "normal|||||||\nlim|1-00:00:00|gres/gpu=1|cpu=8,mem=60G||cpu=4,gres/gpu:t4=0||cpu=99\n"
    most = {"cpu": 4, "mem": 61440, "gres/gpu:t4": 0}
    assert read_qos(text) == {"lim": Qos(86400, most, {"gres/gpu": 1})}


def test_associations_bar_partitions_and_qos():
    barred = barred_places(rows(ASSOCIATIONS, 5), ["gpu", "mig"])
    assert barred == {"alice/physics": "mig:high", "bob/optics": "mig"}


@pytest.mark.parametrize(
    ("newer", "allowed"), [(False, ["physics"]), (True, ["optics", "physics"])]
)
def test_subaccounts(newer, allowed):
    partition = Partition(allow_accounts=["physics"], deny_accounts=["physics"])
    add_subaccounts([partition], rows(ASSOCIATIONS, 5), newer)
    assert (partition.allow_accounts, partition.deny_accounts) == (allowed, ["optics", "physics"])


def test_slurm_conf_with_node_sets_and_defaults():
    cluster = cluster_of("""
        DefMemPerCPU=1000
        nodename=a[1-2] Gres=gpu:t4:1 Feature=small
        NodeName=b1 State=FUTURE
        NodeSet=few Feature=small
        PartitionName=DEFAULT MaxTime=1-0
        PartitionName=p Nodes=few TRESBillingWeights="CPU=1.0,Mem=0.25G,GRES/gpu=2"
        PartitionName=q Nodes=a2 DefMemPerNode=500""")
    assert [node.partitions for node in cluster.nodes] == [["p"], ["p", "q"]]
    p, q = cluster.partitions.values()
    assert p.billing == {"cpu": 1, "mem": 0.25 / 1024, "gres/gpu": 2}
    assert (p.max_time_s, p.default_ram_mib_per_cpu, q.default_ram_mib_per_cpu) == (
        86400,
        1000,
        None,
    )


@pytest.mark.parametrize("private", ["users,accounts", "partitions"])
def test_private_data_names_nobody(private):
    conf = "NodeName=n1\nPartitionName=p Nodes=n1 AllowGroups=root AllowAccounts=optics\n"
    assert "['root']" in repr(cluster_of(conf))
    hidden = repr(cluster_of(f"PrivateData={private}\n{conf}"))
    assert "root" not in hidden
    assert "optics" not in hidden


def test_a_client_that_echoes_its_own_settings_tells_nothing_of_privacy():
    config = {"privatedata": "jobs", "storagetype": "accounting_storage/mysql"}
    assert private_data(config) == {"jobs"}
    assert "users" in private_data(config | {"storagetype": "accounting_storage/slurmdbd"})
