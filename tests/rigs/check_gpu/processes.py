"""The processes that the check starts: the load, the recorder and nvidia-smi."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

from gpueff.model.codec import decode
from gpueff.model.record import NodeRecord
from gpueff.standalone.log.formats import read_samples
from gpueff.standalone.log.samples import LogError, LogOptions, Notes
from gpueff.standalone.log.stamps import Stamps

PATIENCE_S = 120


class Child(contextlib.AbstractContextManager):
    """A process that answers in lines of JSON, the first when it is ready."""

    def __init__(self, *words, env=None):
        self._module = words[2]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._process = subprocess.Popen(list(map(str, words)), env=env, **pipes)

    def answer(self, seconds=0):
        output = self._process.stdout
        line = select.select([output], [], [], seconds + PATIENCE_S)[0] and output.readline()
        if not line:
            raise RuntimeError(f"{self._module} gave no answer")
        return SimpleNamespace(**json.loads(line))

    def end_input(self):
        self._process.stdin.close()

    def __exit__(self, *_):
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(10)


class Load(Child):
    def __init__(self, words, uuid):
        super().__init__(*words, env=os.environ | {"CUDA_VISIBLE_DEVICES": uuid})

    def playing(self, seconds, on_s=None, off_s=0, mem_mib=0):
        """Works without a pause unless told otherwise. The result is filled in at the end."""
        on_s = seconds if on_s is None else on_s
        return self._running(seconds, on_s=on_s, off_s=off_s, mem_mib=mem_mib)

    def spinning(self, seconds, share):
        """Keeps one thread of the GPU busy for a share of the time."""
        return self._running(seconds, share=share)

    @contextlib.contextmanager
    def _running(self, seconds, **request):
        line = json.dumps({"seconds": seconds, **request})
        self._process.stdin.write(f"{line}\n".encode())
        result = SimpleNamespace()
        try:
            yield result
        finally:
            vars(result).update(vars(self.answer(seconds)))

    def play(self, *request):
        with self.playing(*request) as result:
            return result

    def spin(self, *request):
        with self.spinning(*request) as result:
            return result


@contextlib.contextmanager
def recording(uuid, interval_s):
    """The result gets its `gpu` record and the recorder's `cost` at the end."""
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, "checkpoint")
        words = (
            sys.executable,
            "-m",
            "tests.rigs.check_gpu.recorder",
            uuid,
            interval_s,
            checkpoint,
        )
        with Child(*words) as recorder:
            recorder.answer()
            result = SimpleNamespace()
            yield result
            recorder.end_input()
            result.cost = recorder.answer()
        (result.gpu,) = decode(NodeRecord, checkpoint.read_bytes()).gpus


@contextlib.contextmanager
def nvidia_smi(index):
    """The result gets `busy_s` and `mem_peak_mib` at the end, where nvidia-smi gave them."""
    result = SimpleNamespace(busy_s=None, mem_peak_mib=None)
    if not shutil.which("nvidia-smi"):
        yield result
        return
    query = "--query-gpu=timestamp,index,utilization.gpu,memory.used"
    words = ["nvidia-smi", query, "--format=csv", f"--id={index}", "--loop-ms=170"]
    if shutil.which("stdbuf"):  # A full buffer's worth, some 15 s, could be lost at the end.
        words = ["stdbuf", "--output=L", *words]
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(words, stdout=log) as process:
            try:
                yield result
            finally:
                process.terminate()
        log.seek(0)
        with contextlib.suppress(LogError):
            _sum_up(list(read_samples(enumerate(log, 1), LogOptions(), Notes())[0]), result)


def _sum_up(samples, result):
    stamps = Stamps()
    busy = [(stamps.seconds(s.stamp), s.util_pct) for s in samples if s.util_pct is not None]
    if len(busy) > 1:
        result.busy_s = sum((at - before) * pct / 100 for (before, _), (at, pct) in pairwise(busy))
    result.mem_peak_mib = max((s.mem_mib for s in samples if s.mem_mib is not None), default=None)
