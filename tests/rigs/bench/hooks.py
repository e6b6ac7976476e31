"""The stubs that setup wrote, called as slurmd calls them, beside their Python's bare start."""

from tests.rigs.bench.recorder import GPU_COUNT, full_node
from tests.rigs.bench.timing import time_in_turn
from tests.rigs.lab.faults import LOCAL_DIR
from tests.rigs.lab.sandbox import USERS

ROUNDS = 40
NODE = f"{LOCAL_DIR}/n1"
JOB = {
    "SLURM_CLUSTER_NAME": "lab",
    "SLURMD_NODENAME": "n1",
    "SLURM_JOB_ID": "7",
    "SLURM_JOB_UID": str(USERS["alice"]),
    "SLURM_JOB_USER": "alice",
    "SLURM_JOB_PARTITION": "gpu",
}
HOOKS = ("Prolog of a job without GPUs", "Prolog of a GPU job", "Epilog of a GPU job")


def measure(bench):
    gpus = ",".join(map(str, range(GPU_COUNT)))
    gpu_job = {**JOB, "SLURM_JOB_GPUS": gpus, "CUDA_VISIBLE_DEVICES": gpus}
    with bench.lab(full_node("n1")) as lab:
        for index in range(GPU_COUNT):
            lab.machine("n1").load(index, 90, 40000)
        prolog, epilog = ([lab.prefix / "hooks" / name] for name in ("prolog", "epilog"))
        commands = {
            "bare": [bench.python, "-I", "-c", "pass"],
            "Prolog of a job without GPUs": (prolog, JOB),
            "Prolog of a GPU job": (prolog, gpu_job),
            # The stubs never fail, so these waits are the proof that they worked.
            "recording": _until(f"grep -qs uuid {NODE}/jobs/7/checkpoint.json"),
            "Epilog of a GPU job": (epilog, gpu_job),
            "shipped": _until(f"rm {lab.shared}/inbox/*.json"),
        }
        timings = time_in_turn(commands, ROUNDS, lab, host="n1")
    for what in HOOKS:
        yield timings[what].beside(what, "bare Python", timings["bare"])


def _until(condition):
    return ["timeout", "30", "sh", "-c", f"until {condition}; do sleep 0.05; done; sleep 0.1"]
