"""The options that advice gives, in each site's own terms."""

import pytest

from gpueff.advice.judge import judge
from gpueff.inventory.catalog import recognise_device
from gpueff.model.limits import Qos
from gpueff.reports.job.guidance import worded
from gpueff.settings.load import settings_from
from tests.gpueff.advice import sites
from tests.gpueff.advice.sites import codes, inventory_of, options, verdict_at, with_t4
from tests.rigs.builders import make_gpu, make_run

DAY = 86400
DEFAULTS = settings_from({})
TO_T4 = ["--partition=small", "--gres=gpu:t4:1"]
BUSY, IDLE = make_gpu((3600, 95, 9000)), make_gpu((3600, 0, 0))


def small(**job):
    return make_run(**{"time_limit_s": DAY, **job})


def advised(conf, run=None, **sections):
    return options(verdict_at(conf, run or small(), **sections))


def text(conf, run, **sections):
    return worded(verdict_at(conf, run, **sections))[-1].text


def test_the_main_job_gets_the_slice_and_more_time():
    (finding,) = worded(verdict_at(sites.SLICES, make_run()))
    assert finding.sbatch == ["--partition=mig", f"--gres=gpu:{sites.SLICE}:1", "--time=12:00:00"]
    gpu = verdict_at(sites.SLICES, make_run()).advised_gpu
    assert (gpu.label, gpu.usable_mib) == ("A100 80GB 1g.10gb slice", 9728)
    assert "1.7 times as long (an estimate)" in finding.text


@pytest.mark.parametrize(("mem_mib", "profile"), [(8459, "1g.10gb"), (8460, "3g.40gb")])
def test_memory_needs_its_headroom(mem_mib, profile):
    assert profile in advised(sites.SLICES, make_run(make_gpu((3600, 10, mem_mib))))[1]


@pytest.mark.parametrize(("device", "node", "bf16"), [({}, "n1", True), (sites.V100, "v1", False)])
def test_a_t4_and_never_the_1080_ti(device, node, bf16):
    run = make_run(make_gpu((3600, 10, 4096), **device), nodes=[node], time_limit_s=DAY)
    assert advised(sites.TYPED, run) == ["--gres=gpu:tesla_t4:1"]
    assert ("BF16" in text(sites.TYPED, run), "FP64" in text(sites.TYPED, run)) == (bf16, True)


def test_never_to_another_cpu_architecture():
    conf = with_t4(more="NodeName=g1 Gres=gpu:gh200:1\nPartitionName=grace Nodes=g1")
    run = make_run(make_gpu((3600, 2, 4096), **sites.GH200), nodes=["g1"], partition="grace")
    assert codes(verdict_at(conf, run)) == ["low-use"]


@pytest.mark.parametrize("gres", ["tesla", "z9_16gb", "v100", "mi210"])
def test_what_is_unknown_is_not_advised(gres):
    assert advised(with_t4().replace(":t4:", f":{gres}:")) == []


def test_the_configuration_makes_a_new_model_known():
    z9 = {"model": "Z9", "mem_mib": 16000, "compute_capability": 12}
    site = {"gpus": {"z9": {**z9, "fp32_tflops": 20, "bandwidth_gb_s": 500}}}
    assert advised(with_t4().replace(":t4:", ":z9:"), site=site)[1] == "--gres=gpu:z9:1"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (None, "--constraint=a40"),
        ("a100", "--constraint=a40"),
        ("a100|a40", "--constraint=a40"),
        ("a100&ib", "--constraint=a100_40g&ib"),
    ],
)
def test_untyped_gres_is_chosen_by_constraint(old, new):
    assert advised(sites.UNTYPED, small(gpu_types={}, constraints=old)) == ["--gres=gpu:1", new]


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        ("80gb", [*TO_T4, "--constraint="]),
        ("avx512&80gb", [*TO_T4, "--constraint=avx512"]),
        ("avx512", TO_T4),
        ("bigscratch", []),
    ],
)
def test_an_old_constraint_is_cleared_or_kept(old, expected):
    assert advised(with_t4(node_options="Features=avx512"), small(constraints=old)) == expected


@pytest.mark.parametrize(
    ("rule", "job", "allowed"),
    [
        ("AllowAccounts=Physics,optics", {}, True),
        ("AllowAccounts=optics", {}, False),
        ("DenyAccounts=physics", {}, False),
        ("DenyAccounts=optics", {"account": None}, False),
        ("AllowQos=normal", {}, True),
        ("AllowQos=high", {}, False),
        ("DenyQos=normal", {}, False),
        ("AllowGroups=root", {"user": "root"}, True),
        ("AllowGroups=root,no-such-group", {}, False),
        ("ReqResv=YES", {}, False),
        ("", {"reservation": "course"}, False),
        ("Hidden=YES", {}, False),
        ("RootOnly=YES", {}, False),
        ("State=DRAIN", {}, False),
        ("AllocNodes=portal", {}, False),
        ("MinNodes=2", {}, False),
        ("OverSubscribe=EXCLUSIVE", {}, False),
        ("PreemptMode=REQUEUE", {}, False),
        ("TRESBillingWeights=GRES/gpu=10", {}, False),
        ("MaxTime=8:00:00", {}, False),
        ("MaxCPUsPerNode=2", {}, False),
        ("MaxMemPerNode=16000", {}, False),
    ],
)
def test_only_partitions_that_the_job_may_use(rule, job, allowed):
    assert advised(with_t4(rule), small(**job)) == (TO_T4 if allowed else [])


@pytest.mark.parametrize("node", ["State=DOWN", "CPUs=2", "RealMemory=16000"])
def test_only_nodes_that_can_take_the_job(node):
    assert advised(with_t4(node_options=node)) == []


@pytest.mark.parametrize("terms", [{"paid": True}, {"preemptible": True}])
def test_a_worse_tier_only_for_a_job_that_is_in_one(terms):
    assert advised(with_t4(), site={"partitions": {"small": terms}}) == []
    assert advised(with_t4(), site={"partitions": {"small": terms, "gpu": terms}}) == TO_T4


def test_a_lower_tier_on_shared_nodes_is_preemptible():
    owners = "PartitionName=own Nodes=t1 PriorityTier=9 AllowAccounts=optics\nPreemptMode=CANCEL"
    assert advised(with_t4(more=owners)) == []
    assert advised(with_t4(more="PreemptMode=CANCEL")) == TO_T4


def test_the_site_can_withhold_a_type_or_price_it_higher():
    assert advised(with_t4(), site={"gpus": {"T4": {"recommend": False}}}) == []
    assert advised(with_t4(), cost={"gpu_hour": 1, "gpu_types": {"t4": 2}}) == []
    assert advised(with_t4(), cost={"gpu_hour": 1, "gpu_types": {"t4": 0.5}}) == TO_T4


@pytest.mark.parametrize(
    "facts",
    [
        {"qos": {"normal": Qos(most={"gres/gpu:t4": 0})}},
        {"qos": {"normal": Qos(max_time_s=8 * 3600)}},
        {"barred": {"alice/physics": "small"}},
        {"barred": {"alice/physics": "small:normal"}},
        {"barred": None},
    ],
)
def test_accounting_can_rule_a_move_out(facts):
    inventory = inventory_of(with_t4())
    vars(inventory).update(facts)
    assert codes(judge(small(), inventory, DEFAULTS)) == ["low-use"]


def test_time_stays_within_the_target_and_outlasts_its_default():
    assert advised(with_t4("MaxTime=11:00:00"))[2:] == ["--time=11:00:00"]
    conf = with_t4("DefaultTime=60").replace("Default=YES", "Default=YES DefaultTime=1-0")
    assert advised(conf)[2:] == ["--time=1-00:00:00"]


def test_an_unknown_time_limit_is_raised_in_words():
    run = small(time_limit_s=None, state=None)
    assert advised(with_t4(), run) == TO_T4
    assert "time limit must allow" in text(with_t4(), run)


@pytest.mark.parametrize("limit_s", [None, 365 * 86400])  # Slurm says it in both ways.
def test_a_job_without_a_time_limit_is_not_left_to_a_short_default(limit_s):
    run = small(time_limit_s=limit_s)
    assert "Jobs there may run for 2 days." in text(with_t4("MaxTime=2-0"), run)
    assert "time limit" not in text(with_t4(), run)
    assert advised(with_t4("DefaultTime=60"), run) == [*TO_T4, "--time=11:00:00"]


@pytest.mark.parametrize("job", [{"cpus": 5}, {"ram_mib": 61 * 1024}])
def test_limits_per_gpu_hold_from_slurm_and_from_the_configuration(job):
    assert advised(sites.LIMITED) == ["--partition=rtx", "--gres=gpu:rtx3090:1"]
    assert advised(sites.LIMITED, small(**job)) == []
    assert "if it can do with 4 CPUs and 60.0 GiB" in text(sites.LIMITED, small(**job))
    site = {"gpus": {"t4": {"max_cpus_per_gpu": 4, "max_ram_gib_per_gpu": 60}}}
    assert advised(with_t4(), site=site) == TO_T4
    assert advised(with_t4(), small(**job), site=site) == []


def test_ram_that_slurm_chose_shrinks_only_as_far_as_it_was_unused():
    assert advised(sites.LIMITED, small(ram_mib=81920))[2:] == ["--mem=60G"]
    assert advised(sites.LIMITED, small(ram_mib=81920, ram_used_mib=70000)) == []
    assert advised(sites.LIMITED, small(ram_mib=81920, ram_used_mib=None)) == []
    assert advised(with_t4(node_options="RealMemory=64000"), small(ram_mib=256000))[2:] == [
        "--mem=14G"
    ]


def test_gpus_that_its_cpus_called_for_are_kept_and_not_counted_as_waste():
    job = {"partition": "rtx", "nodes": ["r1"], "gpu_types": {"rtx3090": 4}, "cpus": 8}
    verdict = verdict_at(sites.LIMITED, make_run(BUSY, IDLE, IDLE, IDLE, **job))
    assert options(verdict) == ["--gres=gpu:rtx3090:2", "--mem=32G"]
    assert verdict.wasted_gpu_hours == pytest.approx(2.05)


@pytest.mark.parametrize(
    ("job", "exclusive"),
    [
        ({"cpus": 32}, True),
        ({"cpus": 32, "cpus_requested": 1, "gpu_count": None}, True),  # No GPU is tracked.
        ({"cpus": 32, "cpus_requested": 1, "eligible": None}, True),  # In the job itself.
        ({"cpus": 32, "gpu_count": None}, False),
        ({}, False),  # Only typed GPUs are tracked.
    ],
)
def test_an_exclusive_job_is_known_without_its_request(job, exclusive):
    run = make_run(BUSY, *[IDLE] * 3, gpus_requested=None, **job)
    assert ("drop --exclusive" in text(sites.SLICES, run)) == exclusive


@pytest.mark.parametrize(
    ("cpus", "asked", "exclusive"), [(2, 2, False), (4, 2, False), (32, 2, True), (32, 24, True)]
)
def test_more_gpus_than_asked_for_mean_exclusive_only_with_the_cpus(cpus, asked, exclusive):
    run = make_run(BUSY, *[IDLE] * 3, gpus_requested=2, cpus=cpus, cpus_requested=asked)
    advice = text(sites.SLICES, run)
    assert "Request 1 GPU" in advice
    assert ("--exclusive" in advice) == exclusive


def test_a_site_that_tracks_only_typed_gpus_gets_advice():
    assert advised(with_t4(), small(gpus_requested=None)) == TO_T4


def test_a_type_that_is_down_is_named_but_not_advised():
    (finding,) = worded(verdict_at(with_t4(node_options="State=DOWN"), small()))
    assert (finding.code, finding.sbatch) == ("low-use", [])
    assert "would fit a T4 (15.0 GiB), but all of those are down or drained" in finding.text


def test_a_survey_from_before_any_node_was_up_still_gives_advice():
    assert advised(f"NodeName=DEFAULT State=DOWN\n{with_t4()}") == TO_T4


@pytest.mark.parametrize(
    ("partition", "node", "memory"),
    [
        ("", "", []),
        ("", "RealMemory=64000", ["--mem=14G"]),
        ("DefMemPerCPU=2048", "", ["--mem=14G"]),
    ],
)
def test_ram_that_came_with_the_node_is_not_asked_for(partition, node, memory):
    assert advised(with_t4(partition, node), small(ram_mib=256000)) == TO_T4 + memory


def test_a_failed_job_is_not_told_to_try_larger_batches():
    said = text(sites.SLICES, small(state="OUT_OF_MEMORY"))
    assert "ended as OUT_OF_MEMORY" in said
    assert "batches" not in said


@pytest.mark.parametrize("gres", ["nvidia_a100_3g.39gb", "a100_20gb"])
def test_slices_by_other_names(gres):
    conf = with_t4().replace(":t4:", f":{gres}:")
    assert advised(conf) == ["--partition=small", f"--gres=gpu:{gres}:1"]
    assert advised(conf, make_run(make_gpu((3600, 10, 36000)))) == []


def test_whole_nodes_are_packed():
    conf = sites.WHOLE_NODES + "NodeName=t1 Gres=gpu:t4:1\n"
    for run in (make_run(BUSY, IDLE, gpu_count=None), make_run(gpu_count=None)):
        assert "pack more tasks" in text(conf, run)
        assert advised(conf, run) == []


def test_more_cpus_stay_within_the_limit():
    starved = {"partition": "rtx", "nodes": ["r1"], "gpu_types": {"rtx3090": 1}}
    one, four = (small(cpus=cpus, cpu_time_s=21600.0 * cpus, **starved) for cpus in (1, 4))
    assert advised(sites.LIMITED, one) == ["--cpus-per-task=4", "--mem=32G"]
    assert "has all the CPUs" in text(sites.LIMITED, four)


@pytest.mark.parametrize(
    ("waits_s", "profile", "words"),
    [
        ((240, None, 25200), "1g", "waited 4 minutes for one, and 7 hours for a whole A100 80GB."),
        ((9000, 60, 600), "3g", "waited 60 seconds for one, and 10 minutes for"),
        ((9000, 7200, 600), "1g", "its queue is longer: jobs lately waited 2.5 hours"),
    ],
)
def test_waits_are_stated_and_weighed(waits_s, profile, words):
    inventory = inventory_of(sites.SLICES)
    for gpu_type, wait_s in zip(inventory.types, waits_s, strict=True):
        gpu_type.offers[0].wait_s = wait_s
    (finding,) = worded(judge(small(), inventory, DEFAULTS))
    assert f"_{profile}." in finding.sbatch[1]
    assert words in finding.text


@pytest.mark.parametrize("count", [1, 2])
def test_a_job_that_fills_its_memory_is_not_told_to_add_to_it(count):
    said = text(sites.SLICES, make_run(*[make_gpu((3600, 10, 77824))] * count))
    assert "held up to 95% of the memory" in said
    assert "batches" not in said


def test_cpus_that_slurm_chose_excuse_no_gpu_and_shrink_if_unused():
    job = {"partition": "rtx", "nodes": ["r1"], "cpus": 8, "cpus_requested": 1}
    assert codes(verdict_at(sites.LIMITED, make_run(BUSY, IDLE, **job))) == ["some-unused"]
    assert codes(verdict_at(sites.LIMITED, make_run(BUSY, IDLE, **job, cpu_time_s=6 * 3600))) == []
    job = {"cpus": 20, "cpus_requested": 1}
    assert advised(sites.LIMITED, small(**job))[1:] == ["--gres=gpu:rtx3090:1", "--mem=32G"]
    assert advised(sites.LIMITED, small(**job, cpu_time_s=6 * 21600)) == []


def test_a_type_keeps_the_sites_letter_case():
    conf = sites.TYPED.replace("gpu:a100:", "gpu:A100:")
    assert advised(conf, make_run(BUSY, IDLE, gpu_types={"a100": 2}))[0] == "--gres=gpu:A100:1"
    seen = {"n1": [("a100", recognise_device("NVIDIA A100-SXM4-80GB", 81920))]}
    assert {each.gres: each.hardware.mem_mib for each in inventory_of(conf, seen).types}[
        "A100"
    ] == 81920


def test_of_two_findings_only_the_one_with_options_says_how_to_paste():
    spare, large = worded(verdict_at(sites.SLICES, make_run(make_gpu((3600, 10, 4096)), IDLE)))
    assert (spare.sbatch, "options" in spare.text, "options" in large.text) == ([], False, True)


def test_a_bare_profile_is_advised_without_a_card():
    assert "do: a 1g.10gb MIG slice (9.5 GiB)" in text(with_t4().replace("t4", "1g.10gb"), small())
