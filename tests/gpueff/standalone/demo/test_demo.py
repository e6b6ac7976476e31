import json
import subprocess
import sys

import pytest

from tests.reports.job.samples import SLICE_OPTION


@pytest.fixture
def demo(tmp_path):
    """With no PATH, and a configuration that does not exist."""

    def run(*arguments, **env):
        env = {"TMPDIR": str(tmp_path), "GPUEFF_CONFIG": "/nonexistent", "PATH": "", **env}
        command = [sys.executable, "-m", "gpueff", "demo", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def test_it_shows_a_report_other_jobs_and_the_mail_and_leaves_nothing(demo, tmp_path):
    done = demo(LC_ALL="C")
    assert (done.returncode, done.stderr) == (0, "")
    assert "simulated" in done.stdout.splitlines()[0]
    report, _, mail = done.stdout.partition("The mail that alice would get")
    assert "The A100 80GB was busy 10% of the time" in report
    for text in (report, mail):
        assert "48213" in text
        assert f"#SBATCH {SLICE_OPTION}" in text
    assert "gpueff1 util=10.0" in report
    assert done.stdout.isascii()
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert list(tmp_path.iterdir()) == []


def test_its_json_holds_what_the_scripts_did(demo):
    content = json.loads(demo("--json").stdout)
    assert content["simulated"] is True
    codes = [[finding["code"] for finding in run["findings"]][:1] for run in content["runs"]]
    assert codes == [["too-large"], ["some-unused"], ["idle-tail"], []]
    (gpu,) = content["runs"][0]["gpus"]
    assert gpu["util_pct"] == pytest.approx(10, abs=0.2)
    assert (gpu["mem_peak_mib"], gpu["method"], gpu["covered_s"]) == (4096, "ring", 22360)


def test_it_writes_a_plot_and_a_page(demo, tmp_path):
    pytest.importorskip("matplotlib")
    done = demo("48215", "--plot", "a.png", "--html", "a.html")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "48215" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_it_makes_the_site_report(demo, tmp_path):
    done = demo("--site-report", "--html", "site.html")
    assert done.returncode == 0, done.stderr
    assert "simulated" in (tmp_path / "site.html").read_text(encoding="utf-8").lower()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["7"], 1, "its jobs are 48213"),
        (["--plot", "a.jpg"], 2, ".png"),
        (["--site-report", "--explain"], 2, "--site-report goes with"),
        (["48216", "--html", "missing/a.html"], 1, "missing/a.html"),
    ],
)
def test_bad_input_gets_one_line(demo, arguments, code, cause):
    done = demo(*arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (code, 1)
    assert cause in done.stderr
