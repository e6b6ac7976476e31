"""Each step's figures under default settings, against the stand-in's truth."""

import pytest

from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.helpers import finished, load

SITE = Site(nodes=(a100_node("n1"), a100_node("n2")), partitions={"gpu": "Nodes=n[1-2]"})
# Each task notes when it ran, on the stand-in's clock, and its process.
TIMED = """
cat > timed-$SLURM_JOB_ID <<'END'
start=$(cut -d' ' -f1 /proc/uptime)
"$@" & wait
echo "ran $SLURM_STEP_ID $SLURMD_NODENAME $! $start $(cut -d' ' -f1 /proc/uptime)"
END
"""


def srun(name, util, mem_mib, seconds=20, options=""):
    return f"srun -J {name} {options} sh timed-$SLURM_JOB_ID {load(util, mem_mib, seconds)}"


def true_use(machine, pid, start, end):
    """What the process did on the one GPU that it used."""
    return max(machine.truth(device, start, end, pid) for device in machine.positions)


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    one = "--exact -n1 --gres=gpu:1 --mem=100M"
    scripts = {
        "in turn": (
            [srun("big", 95, 30000), "srun true", srun("small", 10, 2000)],
            ["-N2", "--gres=gpu:1"],
        ),
        "side by side": (
            [srun("left", 80, 9000, 21, one) + " &", srun("right", 20, 1000, 20, one), "wait"],
            ["-N1", "-n2", "--gres=gpu:2"],
        ),
    }
    ids = {
        kind: lab.sbatch(TIMED + "\n".join(lines), *options, "--mem=500M")
        for kind, (lines, options) in scripts.items()
    }
    return {kind: finished(lab, job_id)[0] for kind, job_id in ids.items()}


@pytest.mark.parametrize("kind", ["in turn", "side by side"])
def test_steps_are_right_within_three_points(lab, jobs, kind):
    run = jobs[kind]
    ran = [
        line.split()[1:] for line in lab.output(run["job_id"]).splitlines() if line[:4] == "ran "
    ]
    assert len({step for step, *_ in ran}) == 2
    for number in {step for step, *_ in ran}:
        truths = [
            true_use(lab.machine(node), int(pid), float(start), float(end))
            for step, node, pid, start, end in ran
            if step == number
        ]
        (alone,) = lab.runs(f"{run['job_id']}.{number}")
        true_pct = sum(truth.util_pct for truth in truths) / len(truths)
        assert alone["util_pct"] == pytest.approx(true_pct, abs=3)
        assert alone["mem_peak_mib"] == pytest.approx(truths[0].mem_peak_mib, abs=5)
        assert alone["steps"] == [step for step in run["steps"] if step["step"] == number]


def test_a_report_has_a_line_for_each_step(lab, jobs):
    run = jobs["in turn"]
    assert [step["name"] for step in run["steps"]] == ["big", "true", "small"]
    report = lab.gpueff(run["job_id"]).stdout
    assert all(f"\n{run['job_id']}.{number} " in report for number in range(3))
    assert "(small)" in lab.gpueff(f"{run['job_id']}.2").stdout


@pytest.mark.parametrize("step", ["7", "interactive"])
def test_a_step_that_does_not_exist_gets_one_line(lab, jobs, step):
    done = lab.gpueff(f"{jobs['in turn']['job_id']}.{step}", check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert f"has no step {step}" in done.stderr
