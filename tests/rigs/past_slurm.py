"""A Slurm with a long past, for `gpueff import`: sacct, scontrol and sacctmgr as one script.

A job's facts follow from its id, so a million cost nothing to set up. As slurmdbd does, it refuses
too wide a query, and leaves out the steps that ended before -S.
"""

import base64
import gzip
import json
import sys
import time
from pathlib import Path

ELAPSED_S, WAIT_S = 7200, 600
KINDS = ("jobstats", "small", "busy-at-first", "gpueff", "no-peaks")
NODES = """\
NodeName=n1 CPUTot=32 Gres=gpu:a100_80gb:4 RealMemory=256000 State=IDLE Partitions=gpu
NodeName=m1 CPUTot=32 Gres=gpu:a100_1g.10gb:7 RealMemory=256000 State=IDLE Partitions=mig
"""
PARTITIONS = "PartitionName=gpu Nodes=n1 State=UP\nPartitionName=mig Nodes=m1 State=UP\n"
_CARD = {
    "gpu_utilization": {"0": 25},
    "gpu_used_memory": {"0": 4 << 30},
    "gpu_total_memory": {"0": 80 << 30},
}
_JOBSTATS = json.dumps({"gpus": 1, "total_time": ELAPSED_S, "nodes": {"n1": _CARD}})
JOBSTATS = "JS1:" + base64.b64encode(gzip.compress(_JOBSTATS.encode())).decode()


def install(folder, **site):
    """Makes the commands in the folder, or changes their site, and returns a configuration's text.

    Job 1 ends at `first_end`, and each of the `count` jobs `gap_s` after the one before it.
    """
    folder.mkdir(exist_ok=True)
    (folder / "site.json").write_text(json.dumps(site))
    for name in ("sacct", "scontrol", "sacctmgr"):
        (folder / name).write_text(f"#!{sys.executable} -IS\n{Path(__file__).read_text()}")
        (folder / name).chmod(0o755)
    return f'[slurm]\nbin_dir = "{folder}"\nconf = "{folder}/slurm.conf"\n'


def calls(folder):
    """Each call's words, and the CPU seconds that it took."""
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def job_lines(site, number, since):
    kind, end = KINDS[number % len(KINDS)], site["first_end"] + (number - 1) * site["gap_s"]
    start, user = end - ELAPSED_S, number % 97
    gpus = ",gres/gpu:a100_80gb=1,gres/gpu=1" if site.get("tracks_gpus", True) else ""
    ours = f"gpueff1 util=50.0 mem_mib=900 of_mib=81920 gpus=1 cov=100 wh=9.0 start={start}"
    job = {
        "JobID": number,
        "JobIDRaw": number,
        "Cluster": "past",
        "State": "COMPLETED",
        "User": f"user{user}",
        "UID": 5000 + user,
        "Account": f"group{user % 7}",
        "JobName": kind,
        "Partition": "gpu",
        "NodeList": "n1",
        "TotalCPU": "01:00:00",
        "Submit": start - WAIT_S,
        "Start": start,
        "End": end,
        "ElapsedRaw": ELAPSED_S,
        **dict.fromkeys(("AllocTRES", "ReqTRES"), f"billing=4,cpu=4{gpus},mem=32768M,node=1"),
        "SubmitLine": f"sbatch {kind}.sh",
        "WorkDir": f"/home/user{user}",
        "AdminComment": {"jobstats": JOBSTATS, "gpueff": ours}.get(kind, ""),
    }
    yield job
    half_s = ELAPSED_S // 2
    first_pct = 100 if kind == "busy-at-first" else 5
    steps = ("batch", start, 0), ("extern", start, 0), (0, start, first_pct), (1, end - half_s, 5)
    for name, begin, pct in steps:
        length_s = half_s if pct else ELAPSED_S
        usage = f"cpu=01:00:00,energy=0,fs/disk={number},mem={number}K,pages=0,vmem={2 * number}K"
        peaks = "" if kind == "no-peaks" else f",gres/gpumem={pct and 3000}M,gres/gpuutil={pct}"
        if begin + length_s >= since:
            yield job | {
                **dict.fromkeys(("JobID", "JobIDRaw"), f"{number}.{name}"),
                **dict.fromkeys(("TRESUsageInTot", "TRESUsageInMax"), usage + peaks),
                "Start": begin,
                "End": begin + length_s,
                "ElapsedRaw": length_s,
                "AdminComment": "",
            }


def sacct(site, words):
    def value(flag):
        return words[words.index(flag) + 1]

    since = 0
    if "-j" in words:
        numbers = sorted(map(int, value("-j").split(",")))
    else:
        since, until = (int(value(flag).removeprefix("uts")) for flag in ("-S", "-E"))
        if until - since > site.get("max_range_s", until):
            sys.exit("sacct: error: Too wide of a date range in query")
        if since < site.get("fails_before", 0):
            sys.exit("sacct: error: Problem talking to the database: Connection refused")
        first = -((site["first_end"] - since) // site["gap_s"]) + 1
        last = (until - site["first_end"]) // site["gap_s"] + 1
        numbers = range(max(1, first), min(site["count"], last) + 1)
    (delimiter,) = (word.partition("=")[2] for word in words if word.startswith("--delimiter"))
    names = value("-o").split(",")
    for number in numbers:
        for line in job_lines(site, number, since):
            print(*(line.get(name, "") for name in names), "", sep=delimiter)
            if "-X" in words:
                break


def answer(site, program, words):
    if words == ["--version"]:
        print("slurm 24.11.5")
    elif program == "sacct":
        sacct(site, words)
    elif words[-1] == "config":
        gpus = ",gres/gpu" if site.get("tracks_gpus", True) else ""
        print(f"ClusterName = past\nPrivateData = none\nAccountingStorageTRES = cpu,mem{gpus}")
        print(f"MaxQueryTimeRange = {site.get('told_range', 'UNLIMITED')}")
    else:
        print({"node": NODES, "partition": PARTITIONS}.get(words[-1], ""))


def main():
    program, words = Path(sys.argv[0]), sys.argv[1:]
    try:
        answer(json.loads(program.with_name("site.json").read_text()), program.name, words)
    finally:
        with program.with_name("calls").open("a") as log:
            print(json.dumps([[program.name, *words], time.process_time()]), file=log)


if __name__ == "__main__":
    main()
