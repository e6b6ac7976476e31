"""TaskEpilog is not told how the job ended, and makes do with the job's own output."""

import pytest

from tests.rigs.lab.helpers import codes, load

pytestmark = pytest.mark.lab

LIGHT, ONE_GPU = load(10, 4096, 8), "--gres=gpu:1"
OUT_OF_MEMORY = "echo 'torch.OutOfMemoryError: CUDA out of memory.' >&2; exit 1"


def test_failures_unknown_outcomes_and_data_files(lab):
    lab.configure(advice={"min_elapsed_s": 2}, recorder={"interval_s": 1})
    died = lab.sbatch(f"{LIGHT}; {OUT_OF_MEMORY}", ONE_GPU)
    silent = lab.sbatch(f"{LIGHT}; exit 1", ONE_GPU)
    masked = lab.sbatch(f"srun sh -c '{LIGHT}; exit 1'; echo done", ONE_GPU)
    data = lab.sbatch("echo 1,2", ONE_GPU, "--output=result.csv")
    apart = lab.sbatch("echo 1,2", ONE_GPU, "--output=apart.csv", "--error=slurm-%j.out")
    hidden = lab.sbatch(f"{LIGHT}; ({OUT_OF_MEMORY}); echo done", ONE_GPU)
    lab.wait(died, silent, masked, data, apart, hidden)
    for job in (died, masked):
        assert "GPU Efficiency" in lab.output(job)
        assert "#SBATCH" not in lab.output(job)
    output = lab.output(silent)
    assert output.index("did not fail:") < output.index("#SBATCH")
    for job in (died, hidden):
        assert "ran out of GPU memory" in lab.output(job)
        lab.comment(job)
        assert codes(lab.runs(job)[0]) == ["out-of-memory"]
    for job in (silent, masked):
        lab.comment(job)
        assert codes(lab.runs(job)[0]) == ["low-use"]
    assert (lab.root / "home/alice/result.csv").read_text() == "1,2\n"
    assert "GPU Efficiency" in lab.output(apart)
