"""A note for an unknown finding costs no job its record."""

from tests.rigs.lab import Lab, Site
from tests.rigs.lab.helpers import load


def test_the_run_is_stored_and_commented():
    with Lab(Site(settings={"recorder": {"interval_s": 1}})) as lab:
        lab.configure(advice={"notes": {"too-big": {"text": "Ask us."}}})
        job = lab.sbatch(load(80, seconds=2), "--gres=gpu:1")
        lab.wait(job)
        assert lab.comment(job)
        done = lab.gpueff("collect", user="root")
        assert "0 records waiting" in done.stdout
        assert "has a note for 'too-big'" in done.stderr
