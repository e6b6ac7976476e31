"""What the lab's tests of `gpueff watch` cannot show: other releases' output, and odd layouts."""

from gpueff.model.job import Job
from gpueff.settings.recording import Slurm
from gpueff.slurm.allocation import parse_held
from gpueff.slurm.step import Queued, count_gres, step_environment, step_options

SCONTROL = """\
JobId=71 ArrayJobId=7 ArrayTaskId=1 JobName=a
     Nodes=other CPU_IDs=0 Mem=2048 GRES=gpu:a100:1(IDX:3)

JobId=7 ArrayJobId=7 ArrayTaskId=2 JobName=a
   NodeList=n[1-4]
     Nodes=n[1-2] CPU_IDs=0-3,8 Mem=2048 GRES=gpu:1g.10gb:2(IDX:0,2),nic:1(IDX:0)
     Nodes=n3 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:0)
     Nodes=n4 CPU_IDs=0 Mem=0 GRES=gpu:0(IDX:N/A)
"""


def test_only_the_jobs_own_gpus_count_and_a_node_without_any_gets_no_task():
    held, job = parse_held(SCONTROL, 7), Job("lab", "7_2", 7)
    count_gres(job, held)
    assert (job.gpu_count, job.gpu_types, job.gpu_shares) == (5, {"1g.10gb": 4}, 0)
    options, tasks = step_options(Queued(job, "None", True, False), held, (23, 2, 8))
    assert (tasks, options[-1]) == (5, "--nodelist=n1,n1,n2,n2,n3")
    options, tasks = step_options(Queued(job, "None", True, False), held, (23, 11, 0))
    assert (tasks, options[-1]) == (3, "--nodelist=n1,n2,n3")
    assert "--external-launcher" in options


def test_shares_are_not_gpus():
    for gres, shares in (("shard:a100:2(0/4,2/4)", 2), ("mps:50(50/100)", 50), ("shard(CNT:3)", 3)):
        job = Job("lab", "7", 7)
        count_gres(job, parse_held(f"JobId=7 \n  Nodes=n1 CPU_IDs=0 Mem=1 GRES={gres}\n", 7))
        assert (job.gpu_count, job.gpu_shares) == (None, shares)


def test_the_step_inherits_nothing_from_a_job_around_the_caller(monkeypatch):
    dropped = ("SLURM_NTASKS", "SLURM_GPU_FREQ", "SRUN_OUTPUT", "CUDA_VISIBLE_DEVICES")
    for name in (*dropped, "SLURM_CONF", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, "1")
    kept = step_environment(Slurm()).keys()
    assert kept >= {"SLURM_CONF", "LD_LIBRARY_PATH"}
    assert not kept & set(dropped)
