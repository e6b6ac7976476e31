"""What the file that takes a job's standard error says, by its name and by its last lines."""

import os
import re
import stat

_TAIL_BYTES = 16384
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
    rb"|(?i:out.of.memory|oom.kill|CUDA error|segmentation fault)|RESOURCE_EXHAUSTED|ALLOC_FAILED"
    rb"|\d Killed |core dumped|command not found|: line \d+: .{0,300}No such file"
    rb"|srun: error|\*\*\* (?:JOB|STEP) \S+ ON "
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
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return False
        with open(path, "rb") as stream:
            stream.seek(max(0, status.st_size - _TAIL_BYTES))
            return re.search(_ERROR, stream.read(_TAIL_BYTES)) is not None
    except OSError:
        return False
