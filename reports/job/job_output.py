"""What the file that takes a job's standard error says, by its name and by its last lines."""

import os
import re
import stat

from gpueff.model.record import NodeRecord

_TAIL_BYTES = 16384
_LAG_S = 3  # Of utilization behind the work.
_SCRIPT_LINES = 10  # What a script may still print after its program has died.
_LOG_ENDINGS = frozenset({"out", "err", "log", "stdout", "stderr"})
_DATA_ENDINGS = frozenset(
    {
        *("csv", "tsv", "psv", "tab", "dat", "data", "json", "jsonl", "ndjson", "geojson"),
        *("xml", "yaml", "yml", "toml", "html", "sql", "db", "sqlite", "xlsx", "bin", "raw"),
        *("parquet", "arrow", "feather", "avro", "npy", "npz", "pkl", "pickle", "mat", "rds"),
        *("h5", "hdf5", "nc", "fits", "pt", "pth", "ckpt", "safetensors", "onnx", "ipynb"),
        *("gz", "bz2", "xz", "zst", "lz4", "zip", "tar", "tgz"),
        *("png", "jpg", "jpeg", "tif", "tiff", "svg", "pdf", "wav", "mp3", "mp4", "mkv"),
        *("fa", "fasta", "faa", "fna", "fq", "fastq", "sam", "bam", "cram", "vcf", "bcf", "bed"),
        *("gff", "gff3", "gtf", "paf", "a3m", "pdb", "cif", "sdf", "mol2", "xyz", "gro", "xvg"),
    }
)
# In the words of Python, CUDA's libraries, the shell, and Slurm.
_ERROR = (
    rb"Traceback \(most recent call|\b[A-Z]\w*(?:Error|Exception):|terminate called"
    rb"|(?i:out.of.memory|\boom.kill|CUDA error|segmentation fault)|RESOURCE_EXHAUSTED|ALLOC_FAILED"
    rb"|\d Killed |core dumped|command not found|: line \d+: .{0,300}No such file"
    rb"|srun: error|\*\*\* (?:JOB|STEP) \S+ ON "
)
# As `env` and `export` print it. Slurm 24.11 gives every job SLURM_OOM_KILL_STEP.
_VARIABLE = rb"(?m)^(?:\d+: )?(?:declare -x |export )?[A-Z_][A-Z\d_]*=.*"
# In the words of PyTorch, JAX, TensorFlow, CuPy, and CUDA with its libraries.
_NO_GPU_MEMORY = (
    rb"(?i:(?:cuda|gpuassert|cumemalloc).{0,80}out.of.memory)|(?:torch|cuda)\S{0,20}OutOfMemoryError"
    rb"|RESOURCE_EXHAUSTED: (?:Out of memory|Failed to allocate)|OOM when allocating"
    rb"|ResourceExhaustedError.{0,200}failed to allocate memory"
    rb"|cudaErrorMemoryAllocation|CU(?:BLAS|DNN|SOLVER|SPARSE|FFT)_\w{0,8}ALLOC_FAILED"
)
# A warning, the host's RAM, source code in a traceback, or an error that was handled.
_HARMLESS = (
    rb"(?i:\bwarn|retry|retries|caught|skipping|falling back|reducing|halving)|device:CPU"
    rb"|^(?:[-\d]+ [:.\d]+: )?[IW](?:\d{4})? |failed to allocate .{0,60} from device"
    rb"|^\s+(?:except|raise|if) "
)
_RANK = rb"^(?: *\d+: )?(?:\[rank\d+\]: ?)?"  # From srun --label, and from PyTorch.
_EXCEPTION = rb"[\w.]*(?:Error|Exception)\b[^:]{0,40}:|\s*what\(\):"
# What frameworks add to the message, or print as the program exits.
_AFTERMATH = (
    rb"\s|wandb:|Hint:|Buffer|Peak buffers|CUDA kernel errors|For debugging|Compile with"
    rb"|Search for|This isn't available|Function call stack|-{5}|For simplicity|\[W"
)
_WENT_ON = (
    rb"(?i:retry|reducing|halving|falling back|skipping|continuing|recovered|trying batch"
    rb"|\b(?:epoch|step|iter|iteration)\W{1,3}\d|\bloss\b)"
)
# From what had started the program: torchrun, Python, srun, mpirun, vLLM or the shell.
_DIED = (
    rb"ChildFailedError|CalledProcessError|srun: error: \S+ tasks? \S+ (?:Exited|Aborted)"
    rb"|non-zero (?:exit|status)|Engine core initialization failed|EngineDeadError|\d Aborted "
)


def holds_data(path: str) -> bool:
    """Whether the name is a data file's: result.csv or result.csv.17, but not result.csv.log."""
    for ending in reversed(os.path.basename(path).lower().split(".")[1:]):
        word = re.split("[-_]", ending)[0]
        if word in _LOG_ENDINGS or word in _DATA_ENDINGS:
            return word in _DATA_ENDINGS
    return False


def ends_with_error(path: str) -> bool:
    """Whether its last lines show an error. False for a pipe, a terminal or an unreadable file."""
    return re.search(_ERROR, re.sub(_VARIABLE, b"", _tail(path))) is not None


def ends_out_of_memory(path: str, record: NodeRecord) -> bool:
    """Whether its last lines show a program that died for lack of GPU memory."""
    ends_s = [span.start_s + span.length_s for gpu in record.gpus if (span := gpu.usage.working)]
    # A program whose GPU worked on after the file's last line had survived what that says.
    tail = _tail(path, written_after=record.start + max(ends_s, default=0) - _LAG_S)
    lines = [re.sub(_RANK, b"", line) for line in tail.splitlines()]
    failures = [n for n, line in enumerate(lines) if _is_memory_failure(line)]
    if not failures:
        return False
    rest = lines[failures[-1] + 1 :]
    after = [line for line in rest if line.strip() and not re.match(_AFTERMATH, line)]
    if any(re.search(_WENT_ON, line) for line in after):
        return False
    if any(re.search(_DIED, line) for line in rest):
        return True
    if any(re.match(_EXCEPTION, line) for line in after):
        return False  # It died of something else.
    # Programs also print the message of an error that they caught, but seldom under its class.
    is_uncaught = re.match(_EXCEPTION, lines[failures[-1]])
    return len(after) <= (_SCRIPT_LINES if is_uncaught else 0)


def _is_memory_failure(line: bytes) -> bool:
    message = re.search(_NO_GPU_MEMORY, line)
    return bool(message) and not re.search(_HARMLESS, line)


def _tail(path: str, written_after: float = 0) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_mtime < written_after:
            return b""
        with open(path, "rb") as stream:
            stream.seek(max(0, status.st_size - _TAIL_BYTES))
            return stream.read(_TAIL_BYTES)
    except OSError:
        return b""
