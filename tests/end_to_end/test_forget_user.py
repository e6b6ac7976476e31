"""Root forgets a user of a closed site, while one of her jobs still runs."""

import gzip
import json

import pytest

from gpueff.model.tombstone import FORGOTTEN
from tests.rigs.lab import MAIL_SETTINGS, Site, a100_node
from tests.rigs.lab.helpers import collected, held_job, load, query, release

pytestmark = pytest.mark.lab

SITE = Site(
    nodes=[a100_node("n1")],
    partitions={"gpu": "Nodes=n1"},
    slurm_conf=["PrivateData=jobs"],
    slurmdbd_conf=["PrivateData=jobs"],
    settings={
        "mail": MAIL_SETTINGS,
        "advice": {"min_elapsed_s": 2},
        "notify": {"min_wasted_gpu_hours": 0},
        "recorder": {"interval_s": 1, "live_interval_s": 2},
    },
)


def files_that_tell(lab):
    def content(path):
        packed = path.read_bytes()
        return path.name.encode() + (gzip.decompress(packed) if path.suffix == ".gz" else packed)

    files = (path for path in lab.prefix.rglob("*") if path.is_file())
    return [path for path in files if b"alice" in content(path) or b"thesis" in content(path)]


def totals(lab):
    return json.loads(lab.gpueff("report", "--json", user="root").stdout)["total"]


def test_a_user_is_forgotten_with_her_running_job(open_lab):
    with open_lab(SITE) as lab:
        running = held_job(lab, "--gres=gpu:1", "-J", "thesis")
        ended = lab.sbatch(f"srun -J thesis-step {load(0)}", "--gres=gpu:1", "-J", "thesis")
        collected(lab, ended)
        lab.gpueff("notify", "--send", user="root")
        lab.gpueff("snooze", "3")
        before = totals(lab)
        assert len(lab.mails()) == 1
        assert files_that_tell(lab)
        assert lab.gpueff("forget", "alice", "--yes", user="bob", check=False).returncode == 1

        assert "1 mail," in lab.gpueff("forget", "alice", "--yes", user="root").stdout
        assert totals(lab) == before
        release(lab, running)
        collected(lab, running)
        lab.settle()
        lab.gpueff("notify", "--send", user="root")
        assert (files_that_tell(lab), len(lab.mails())) == ([], 1)
        assert [row["user"] for row in query(lab, "SELECT user FROM runs")] == [FORGOTTEN] * 2
        assert list(lab.prefix.glob("**/snooze/*")) == []
        (archived,) = lab.prefix.glob(f"**/archive/**/{ended}-*.json")
        assert lab.run(["cat", archived], "bob", check=False).returncode == 1
        assert "GPU" in lab.gpueff(ended, user="root").stdout
