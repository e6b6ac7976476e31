"""Occupancy against Slurm's own times."""

import json
import statistics

from pytest import approx  # noqa: PT013

from tests.rigs.lab.site import Site, a100_node


def test_held_time_is_no_wait_and_a_running_job_holds_its_gpu(make_lab):
    settings = {"recorder": {"live_interval_s": 1}}
    lab = make_lab(Site([a100_node("n1")], {"gpu": "Nodes=n1"}, settings=settings))
    running = lab.sbatch("sleep 600", "--gres=gpu:1")
    array = lab.sbatch("sleep 2", "--gres=gpu:1", "--array=1-2%1")
    later = lab.sbatch("sleep 2", "--gres=gpu:2", f"--dependency=afterany:{array}")
    lab.wait(array, later)
    lab.comment(array), lab.comment(later)
    rows = [
        {name: int(value) for name, value in row.items()}
        for row in lab.sacct(f"{array},{later}", "Submit,Eligible,Start,End")
    ]
    first, _, last = sorted(rows, key=lambda row: row["Start"])
    start, end = int(lab.sacct(running, "Start")[0]["Start"]), last["End"] + 1
    ended_s = sum(row["End"] - row["Start"] for row in (*rows, last))

    def occupancy():
        report = lab.gpueff("report", "--json", "-S", str(start), "-E", str(end), user="root")
        (row,) = json.loads(report.stdout)["occupancy"]
        return row

    def holds_both():
        row = occupancy()
        held_s = row["allocated_pct"] / 100 * 4 * (row["end"] - row["start"])
        return held_s == approx(ended_s + end - start, abs=(end - start) / 2)

    lab.wait_for(holds_both, "the running job's hours")
    row = occupancy()
    assert (row["gpu"], row["installed"], row["jobs_started"]) == ("A100 80GB", 4, 2)
    assert last["Eligible"] >= last["Submit"] + 4
    assert row["wait_s"] == statistics.median(e["Start"] - e["Eligible"] for e in (first, last))
    lab.run(["scancel", running])
