import os

import pytest

from gpueff.reports.job.job_output import ends_out_of_memory, ends_with_error, holds_data
from tests.rigs.builders import make_gpu, make_run


@pytest.mark.parametrize(
    "name", ["r.csv", "R.JSON", "a.vcf.gz", "r.tsv.17", "r.csv-17", "l.log.gz"]
)
def test_names_of_data(name):
    assert holds_data(f"/home/a/{name}")


@pytest.mark.parametrize("name", ["slurm-1.out", "r.csv.log", "job.o17", "csv", "x.csv/log", ""])
def test_other_names(name):
    assert not holds_data(name)


@pytest.mark.parametrize(
    ("last", "is_error"),
    [
        (b"ModuleNotFoundError: No module named 'torch'", True),
        (b"[rank0]: Traceback (most recent call last):", True),
        (b"\xff\rRESOURCE_EXHAUSTED: failed to allocate", True),
        (b"slurm_script: line 4: 71 Killed     python train.py", True),
        (b"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 12:00 DUE TO TIME LIMIT ***", True),
        (b"epoch 9: test error: 0.02, Mean Squared Error: 0.1", False),
        (b"UserWarning: this is deprecated", False),
        (b"ValueError: retried\n" + b"step done\n" * 5000, False),
        (b"slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch", True),
        (b"SLURM_OOM_KILL_STEP=0\nON_OUT_OF_MEMORY=retry", False),
        (b'declare -x SLURM_OOM_KILL_STEP="0"', False),
        (b"{'SLURM_OOM_KILL_STEP': '0', 'USER': 'alice'}", False),
    ],
    ids=range(12),
)
def test_the_end_of_an_output(tmp_path, last, is_error):
    (tmp_path / "out").write_bytes(b"step done\n" * 5000 + last + b"\n")
    assert ends_with_error(str(tmp_path / "out")) == is_error


def test_only_plain_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert not any(map(ends_with_error, [str(tmp_path / "pipe"), "/dev/zero", "pipe:[7]", ""]))


TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    f()\n'
TORCH = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total"
TENSORFLOW = (
    "tensorflow.python.framework.errors_impl.ResourceExhaustedError: Graph execution error:\n\n"
    "Node: 'model/conv'\nOOM when allocating tensor with shape[64,512] and type float on "
    "/job:localhost/replica:0/task:0/device:{}\n\t [[{{{{node model/conv}}}}]]\n"
    "Hint: If you want to see a list of allocated tensors when OOM happens, add\n [Op:__inference]"
)
DIED = {
    "PyTorch": TRACEBACK + TORCH,
    "old PyTorch": "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB",
    "CUDA in PyTorch": "RuntimeError: CUDA error: out of memory\nCUDA kernel errors might be",
    "cuBLAS": "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`",
    "hidden by the script": f"{TRACEBACK}{TORCH}\nCopying results\nJob finished",
    "torchrun": f"[rank1]: {TORCH}\n"
    + "E0101 api.py:869] failed\n" * 20
    + "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\nFailures:",
    "wandb": f"{TORCH}\nwandb: Run summary:\nwandb: loss 0.3",
    "JAX": "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying "
    "to allocate 6291456 bytes.\nBufferAssignment OOM Debugging.\n" + "\tSize: 6.00MiB\n" * 99,
    "TensorFlow": TENSORFLOW.format("GPU:0 by allocator GPU_0_bfc"),
    "CuPy": "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000 bytes",
    "C": "CUDA error at a.cu:9 code=2(cudaErrorMemoryAllocation)\n"
    "srun: error: n1: task 0: Exited with exit code 1",
    "the driver": "cuMemAlloc failed: CUDA_ERROR_OUT_OF_MEMORY",
}
SURVIVED = {
    "retried": f"{TORCH}\nRetrying with batch size 16\ndone",
    "trained on": f"{TRACEBACK}{TORCH}\nepoch 2: 0.3",
    "went on": TORCH + "\nprocessed a file" * 20,
    "caught": "CUDA out of memory. Tried to allocate 2.00 GiB\nThe best size is 32.",
    "warning": "WARNING: CUDA out of memory in one batch",
    "TensorFlow's probe": "2025-03-17 17:48:09.85: I cuda_driver.cc:739] failed to allocate 2.12G "
    "(2282521344 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
    "another error later": f"{TORCH}\n{TRACEBACK}FileNotFoundError: model.pt",
    "TensorFlow on the host": TENSORFLOW.format("CPU:0 by allocator cpu"),
    "Slurm": "slurmstepd: error: Detected 1 oom_kill event\nsrun: error: n1: task 0: Out Of Memory",
    "Java": "java.lang.OutOfMemoryError: Java heap space",
    "gRPC": "grpc.RpcError: RESOURCE_EXHAUSTED: Quota exceeded",
}


def worked_until(time_s):
    return make_run(make_gpu((60, 90, 4096)), start=int(time_s) - 60).records[0]


@pytest.mark.parametrize("name", [*DIED, *SURVIVED])
def test_only_a_program_that_died_of_it_ran_out_of_gpu_memory(tmp_path, name):
    out = tmp_path / "out"
    out.write_text("step 1\n" * 5000 + (DIED | SURVIVED)[name] + "\n")
    assert ends_out_of_memory(str(out), worked_until(out.stat().st_mtime)) == (name in DIED)


def test_an_error_after_which_the_gpu_worked_on_was_survived(tmp_path):
    out = tmp_path / "err"
    out.write_text(TRACEBACK + TORCH)
    assert not ends_out_of_memory(str(out), worked_until(out.stat().st_mtime + 30))
