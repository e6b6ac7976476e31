"""`gpueff log` as users run it, and on logs from real GPUs."""

import gc
import json
import os
import pty
import re
import subprocess
import sys
import tracemalloc

import pytest

from gpueff.cli.main import main
from gpueff.standalone.log.files import file_lines
from tests.gpueff.standalone.log.writers import dmon, query_csv, read_lines, steady

COLUMNS = "timestamp,utilization.gpu,utilization.memory,memory.used,memory.free,temperature.gpu,power.draw"  # noqa: E501
# Seconds, mean %, peak MiB, idle tail in seconds, and the findings.
TRACES = {
    "v100s-tiny-job.csv": (106, 3.71, 1094, 14, ["too-little-data"]),
    "a40-small-job-table.log": (8010, 22.17, 1839, 0, ["too-large"]),
    "a100-80g-bursty.csv": (115, 11.52, 14517, 0, ["too-little-data"]),
    "24g-fluctuating-epoch.csv": (5347, 58.33, 10904, 0, []),
    "20g-mostly-idle-noheader.csv": (9637, 1.43, 20137, 1548, ["low-use"]),
    "inference-server-100ms.csv": (65, 8.02, 19691, 33, ["too-little-data"]),
    "v100-long-idle-tail.dmon": (10550, 0.44, None, 10493, ["idle-tail"]),
}


@pytest.fixture
def gpueff_log(tmp_path, capsys):
    """Gives the exit code, standard output and standard error."""

    def call(log, *options):
        if isinstance(log, str):
            (tmp_path / "gpu.csv").write_text(log)
            log = tmp_path / "gpu.csv"
        return main(["log", str(log), "--config", os.devnull, *options]), *capsys.readouterr()

    return call


@pytest.mark.parametrize("name", TRACES)
def test_logs_from_real_gpus(shared_data, gpueff_log, name):
    seconds, util_pct, peak_mib, idle_tail_s, codes = TRACES[name]
    path, columns = shared_data / "traces" / name, COLUMNS if "noheader" in name else None
    _, out, _ = gpueff_log(path, "--json", *(["--columns", columns] if columns else []))
    (run,) = json.loads(out)["runs"]
    assert run["util_pct"] == pytest.approx(util_pct, abs=0.011)
    assert (run["elapsed_s"], run["gpus"][0]["mem_peak_mib"]) == (seconds, peak_mib)
    assert run["coverage_pct"] == 100
    assert [finding["code"] for finding in run["findings"]] == codes
    logged, _ = read_lines(file_lines(str(path)), columns=COLUMNS.split(","))
    assert round(logged.gpus[0].usage.idle_tail_s) == idle_tail_s


def test_standard_input_with_a_byte_order_mark():
    done = subprocess.run(
        [sys.executable, "-m", "gpueff", "log", "-", "--json", "--config", os.devnull],
        input=query_csv(steady(9, (25, 4096))).encode("utf-8-sig"),
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert json.loads(done.stdout)["runs"][0]["util_pct"] == 25


def test_advice_names_a_model_and_no_options(gpueff_log):
    log = dmon(steady(300, (10, 4096)), "DT")
    (run,) = json.loads(gpueff_log(log, "--gpu", "a100-80gb", "--json")[1])["runs"]
    assert run["gpus"][0]["mem_total_mib"] == 81920
    assert [(each["code"], each["sbatch"]) for each in run["findings"]] == [("too-large", [])]
    _, out, _ = gpueff_log(log, "--gpu", "a100-80gb")
    assert "The A100 80GB was busy 10% of the time, and held at most 4.0 GiB." in out
    assert "#SBATCH" not in out
    assert "--gpu MODEL" in gpueff_log(log)[2]


def test_a_gpu_name_stays_text(gpueff_log):
    _, out, _ = gpueff_log(query_csv(steady(9, (5, 9))).replace("NVIDIA A100", "\x1b[2J"))
    assert "GPU Efficiency: 5.0%" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--gpu", "voodoo2"], 2, "not in the catalog"),
        (["--gpu", "T4"], 2, "more memory than --gpu T4 has"),
        (["--columns", "timestamp,fan.speed"], 2, "neither utilization.gpu"),
        (["--interval", "nan"], 2, "needs seconds"),
        (["--gpu-count", "0"], 2, "from 1 to 256"),
        (["--id", "3"], 1, "gpu.csv: it has no GPU 3"),
    ],
)
def test_wrong_options_get_one_line(gpueff_log, options, code, message):
    exit_code, out, err = gpueff_log(dmon(steady(9, (5, 30000)), "DT"), *options)
    assert (exit_code, out, err.count("\n")) == (code, "", 1)
    assert message in err


def test_a_missing_file_gets_one_line(gpueff_log, tmp_path):
    assert gpueff_log(tmp_path / "no") == (
        1,
        "",
        f"gpueff: {tmp_path}/no: No such file or directory\n",
    )


def test_progress_shows_on_a_terminal_only(tmp_path, capsys, monkeypatch):
    def read_all():
        assert len(list(file_lines(str(tmp_path / "long")))) == 10_000

    (tmp_path / "long").write_text("a line\n" * 10_000)
    read_all()
    assert capsys.readouterr().err == ""
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as seen:
        monkeypatch.setattr(sys, "stderr", stderr)
        monkeypatch.setenv("TERM", "xterm")
        read_all()
        shown = b""
        while not shown.endswith(b"\x1b[1A\x1b[2K"):  # Up a line, and erase it.
            shown += seen.read(1000)
    assert re.search(rb"Reading: 10,000 lines \S*100%", shown)


def test_memory_does_not_grow_with_the_log():
    def peak_bytes(count):
        rows = (f"{1_790_000_000 + n},{n % 101},{n % 500}\n" for n in range(count))
        lines = enumerate(line for part in (["time,util,memory.used\n"], rows) for line in part)
        gc.collect()  # It empties the free lists, whose reuse is not traced.
        tracemalloc.start()
        run, _ = read_lines(lines)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert run.job.elapsed_s == count - 1
        return peak

    assert 1.2 * peak_bytes(2_500) > peak_bytes(25_000)
