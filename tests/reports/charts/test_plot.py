import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.colors import to_hex
from PIL import Image

from gpueff.base.errors import GpueffError, UsageError
from gpueff.reports.charts.chart import IDLE_COLOR
from gpueff.reports.charts.plot import save_plot
from tests.reports.charts import samples
from tests.reports.charts.samples import ADVICE, SHAPES


def plot(runs, path):
    save_plot(runs, [ADVICE] * len(runs), str(path))
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_run_is_drawn(shape, tmp_path):
    text = plot(SHAPES[shape](), tmp_path / "plot.svg").read_text()
    assert ElementTree.fromstring(text).tag.endswith("svg")
    assert all(title in text for title in ("Busy (% of", "Memory held (GiB)", "Power (W)"))


def test_the_suffix_chooses_the_format(tmp_path):
    runs = [samples.interrupted()]
    assert plot(runs, tmp_path / "a.PDF").read_bytes().startswith(b"%PDF")
    with Image.open(plot(runs, tmp_path / "a.png")) as image:
        upper = [image.getpixel((x, image.height // 5)) for x in range(image.width)]
    idle = [x for x, rgba in enumerate(upper) if to_hex([v / 255 for v in rgba]) == IDLE_COLOR]
    assert len(idle) / len(upper) == pytest.approx(1 / 6, abs=0.02)
    assert max(idle) < len(upper) / 4


def test_a_job_name_is_not_math_whatever_the_user_configured(tmp_path):
    with matplotlib.rc_context({"text.usetex": True}):
        text = plot([samples.interrupted(name="$\\frac{$")], tmp_path / "a.svg").read_text()
    assert "Job 41 ($\\frac{$)" in text


@pytest.mark.parametrize("name", ["plot.jpg", "plot", "png"])
def test_other_suffixes_are_wrong_usage(name, tmp_path):
    with pytest.raises(UsageError, match=r"\.png, \.svg or \.pdf"):
        plot([samples.interrupted()], tmp_path / name)


def test_a_run_without_readings_leaves_no_file(tmp_path):
    with pytest.raises(GpueffError, match="nothing to plot: no node sent a record"):
        plot([samples.unrecorded()], tmp_path / "a.png")
    assert not list(tmp_path.iterdir())


def test_without_matplotlib_one_line_says_how_to_install_it_and_the_page_works(tmp_path):
    code = (
        "import sys; sys.modules['matplotlib'] = None; import gpueff.cli.main as m; exit(m.main())"
    )

    def demo(*options):
        command = [sys.executable, "-c", code, "demo", *options]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    refused = demo("--plot", "a.png")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "needs matplotlib 3.7 or later" in refused.stderr
    assert demo("--html", "a.html").returncode == 0
    page = (tmp_path / "a.html").read_text()
    assert 'class="series"' in page
    assert "<h1>Job 48213 (train), simulated</h1>" in page


@pytest.mark.parametrize("words", [["log", "gpu.csv"], ["run", "--", "sleep", "2"]])
def test_commands_without_slurm_draw_too(words, standin, tmp_path):
    rows = (f"2026/04/01 19:23:{second:02}.000, 40 %, 700 MiB\n" for second in range(60))
    header = "timestamp, utilization.gpu [%], memory.used [MiB]\n"
    (tmp_path / "gpu.csv").write_text(header + "".join(rows))
    command = [sys.executable, "-m", "gpueff", words[0], "--plot=a.svg", "--html=a.html"]
    subprocess.run([*command, *words[1:]], env=standin().env, cwd=tmp_path, check=True)
    assert "seconds since the start" in (tmp_path / "a.svg").read_text()
    assert 'class="series" d="M' in (tmp_path / "a.html").read_text()
