"""Real GPUs' logs go through the main job, from the Prolog to the mail, behind a late Epilog."""

import re
from datetime import datetime
from itertools import accumulate

import pytest

from tests.rigs.lab import MAIL_SETTINGS, Node, Site, faults
from tests.rigs.lab.helpers import collected
from tests.rigs.standin import A100

REPLAY_S = 100
STAMP = r"(?P<time>\d{4}/\d\d/\d\d [\d:.]+)"
# How each log's samples are found, and the mean that its own samples give.
TRACES = {
    "v100s-tiny-job.csv": (rf"^{STAMP}, 0, [^,]+, (?P<util>\d+) %", 3.71),
    "a100-80g-bursty.csv": (rf"^{STAMP}, 0, [^,]+, (?P<util>\d+) %", 11.52),
    "20g-mostly-idle-noheader.csv": (rf"^{STAMP}, (?P<util>\d+) %", 1.43),
    "inference-server-100ms.csv": (rf"^{STAMP}, [^,]+, (?P<util>\d+) %", 8.02),
    "24g-fluctuating-epoch.csv": (r"^(?P<time>\d{10}),.*, (?P<util>\d+)$", 58.33),
    "a40-small-job-table.log": (
        r"^(?P<time>\w{3} \w{3} .* \d{4})(?s:.*?)(?P<util>\d+)% +Def",
        22.17,
    ),
    "v100-long-idle-tail.dmon": (r"^ +0 +\d+ +\d+ +(?P<util>\d+)", 0.44),
}


def seconds_of(stamp):
    if stamp.isdigit():
        return int(stamp)
    form = "%Y/%m/%d %H:%M:%S.%f" if "/" in stamp else "%a %b %d %H:%M:%S %Y"
    return datetime.strptime(stamp, form).timestamp()


def rescaled(text, pattern):
    """The log as gpu-load reads it, lasting REPLAY_S."""
    samples = [match.groupdict() for match in re.finditer(pattern, text, re.M)]
    times = list(accumulate([1] * len(samples)))  # dmon writes no times, and a line a second.
    if "time" in samples[0]:
        times = [seconds_of(sample["time"]) for sample in samples]
    scale = REPLAY_S / (times[-1] - times[0])
    rows = [
        f"{(at_s - times[0]) * scale:.6f}, {sample['util']}, 2000\n"
        for at_s, sample, following in zip(times, samples, [*samples[1:], {}], strict=True)
        if sample is samples[0] or sample["util"] != following.get("util")
    ]
    return "timestamp, utilization.gpu, memory.used\n" + "".join(rows)


def mean_of_replay(run):
    """The run's mean without the idle seconds in which gpu-load starts, which vary with the load.

    Only Slurm's elapsed time is allowed for, so time after the job's end would still show.
    """
    covered_s = run["elapsed_s"] * min(run["coverage_pct"], 100) / 100
    return run["util_pct"] * covered_s / REPLAY_S


def test_real_logs_give_their_own_means_and_only_the_wasteful_are_mailed(shared_data, make_lab):
    settings = {
        "advice": {"min_elapsed_s": 60, "min_idle_s": 20},
        "notify": {"min_wasted_gpu_hours": 0.001},
        "mail": MAIL_SETTINGS,
    }
    node = Node("n1", "gpu:a100:8", gpus=[A100()] * 8)
    lab = make_lab(Site([node], {"gpu": "Nodes=n1"}, several_hosts=True, settings=settings))
    jobs = {}
    with faults.epilog_late(lab, "n1", 30):
        for name, (pattern, _) in TRACES.items():
            text = (shared_data / "traces" / name).read_text()
            (lab.home("alice") / name).write_text(rescaled(text, pattern))
            jobs[name] = lab.sbatch(f"gpu-load --replay {name}", "--gres=gpu:1")
        busy = lab.sbatch("gpu-load --util 90 --seconds 70", "--gres=gpu:1", user="bob")
        lab.wait_for(lambda: not lab.run("squeue -h").stdout, "the replays", timeout_s=300)
    means = {name: mean_of_replay(collected(lab, job)[0]) for name, job in jobs.items()}
    print(means)
    assert means == pytest.approx({name: mean for name, (_, mean) in TRACES.items()}, abs=1)
    assert collected(lab, busy)[0]["finding"] is None
    lab.gpueff("notify", "--send", user="root")
    assert [mail["X-RcptTo"] for mail in lab.mails()] == ["alice@example.org"]
