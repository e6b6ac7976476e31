"""From three wasteful runs to a changed script, and the card-hours that it gave back."""

import json
import re

import pytest

from tests.rigs.lab import SLICE_TYPE, Site, a100_node, mig_node
from tests.rigs.lab.helpers import codes, finished, load
from tests.rigs.submission import patient

pytestmark = pytest.mark.lab

SITE = Site(
    nodes=[a100_node("n1"), mig_node("m1")],
    partitions={"gpu": "Nodes=n1", "mig": "Nodes=m1"},
    settings={"advice": {"min_elapsed_s": 3}, "recorder": {"interval_s": 1}},
)
SCRIPT = f"""#!/bin/sh
#SBATCH -p gpu --gpus=a100:1  # As in the cluster's guide.
{load(seconds=10)}
"""


def submit(lab):
    """The job's id, and what sbatch printed besides."""
    done = lab.run(["sbatch", "--parsable", "train.sh"], "alice")
    return done.stdout.strip(), done.stderr


def words(text):
    return " ".join(text.split())


def test_advice_leads_to_a_changed_script_and_hours_given_back(open_lab):
    with open_lab(SITE) as lab:
        own_filter = (lab.prefix / "hooks/cli_filter.lua").read_text()
        lab.conf_path("cli_filter.lua").write_text(patient(own_filter))
        with lab.conf_path().open("a") as conf:
            conf.write("CliFilterPlugins=lua\n")
        lab.run("cat > train.sh", "alice", input=SCRIPT)

        jobs, notes = zip(*(submit(lab) for _ in range(3)), strict=True)
        assert notes == ("", "", "")
        assert [codes(finished(lab, job)[0])[0] for job in jobs] == ["too-large"] * 3
        lab.settle()
        assert "The last 3 runs of train.sh were alike" in words(lab.gpueff(jobs[-1]).stdout)
        (workload,) = json.loads(lab.gpueff("workloads", "--json").stdout)["workloads"]
        assert (workload["name"], sorted(workload["job_ids"])) == ("train.sh", sorted(jobs))

        said = lab.run(["sbatch", "--hold", "train.sh"], "alice").stderr
        assert f"--gres=gpu:{SLICE_TYPE}:1" in said
        assert "gpueff fix train.sh" in said

        lab.gpueff("fix", "--write", "train.sh")
        assert "# As in the cluster's guide." in (lab.home("alice") / "train.sh").read_text()
        after, note = submit(lab)
        (run,) = finished(lab, after)
        lab.settle()
        assert (note, run["nodes"]) == ("", ["m1"])
        for text in (lab.output(after), lab.gpueff(after).stdout):
            assert re.search(r"saved .*card-", words(text))

        outcomes = json.loads(lab.gpueff("report", "--json", user="root").stdout)["outcomes"]
        assert [outcomes[key] for key in ("given", "followed", "withdrawn")] == [1, 1, 0]
        before_s = [lab.runs(job)[0]["elapsed_s"] for job in jobs]
        least, most = (each(before_s) - run["elapsed_s"] / 7 for each in (min, max))
        assert least - 1 <= 3600 * outcomes["given_back_gpu_hours"] <= most + 1
