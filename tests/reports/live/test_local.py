"""`gpueff watch` on a workstation with stand-in GPUs: in a pipe, and in a real terminal."""

import functools
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpueff.reports.live.feed import agent_command
from tests.reports.live.reading import column, gpu_rows, process_rows
from tests.rigs.lab import wait_for
from tests.rigs.standin import A100, DRIVER_470_LACKS, H100, K80, RTX_3090
from tests.rigs.terminal import Terminal, run_here

WATCH = [sys.executable, "-m", "gpueff", "watch"]
COMMAND = shlex.join(WATCH)
ODD_WORDS = ["\x1b[2J\x1b]0;owned\x07", "[bold]a\nb[/bold]", "训练", "x" * 3000 + "END"]


@pytest.fixture(autouse=True)
def _no_cluster(monkeypatch, tmp_path):
    """A machine whose squeue, if it has one, fails at once and asks no one."""
    (tmp_path / "empty").touch()
    for name in ("SLURM_CONF", "GPUEFF_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "empty"))
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


@pytest.fixture
def worker():
    """The pid of a process with an awkward command line."""
    with subprocess.Popen(["sh", "-c", "read _", *ODD_WORDS], stdin=subprocess.PIPE) as process:
        yield process.pid


@pytest.fixture
def workstation(standin, worker):
    """`machine, terminal = workstation(count)`: GPU N works at N + 10 percent."""
    terminals = []

    def make(count):
        machine, env = standin([A100()] * count)
        for index in range(count):
            machine.load(index, index + 10, 70000, pid=worker, start=time.monotonic() - 20)
        terminals.append(Terminal(functools.partial(run_here, env=env)))
        return machine, terminals[-1]

    yield make
    for terminal in terminals:
        terminal.__exit__()


def once(env, *options):
    return subprocess.run([*WATCH, *options], env=env, capture_output=True, text=True, timeout=120)


def test_values_agree_with_gpustat_and_nvitop(standin, worker):
    machine, env = standin([A100(), RTX_3090()], driver="550.54.15", cuda="12.4")
    machine.set_clock(behind_s=0)  # nvitop takes the driver's clock to be the host's.
    for index, use in enumerate([(37, 4096, 123), (81, 20000, 301)]):
        machine.load(index, *use, pid=worker, start=time.monotonic() - 600)
    shown = once(env, "--once").stdout
    gpustat = json.loads(run_here([sys.executable, "-m", "gpustat", "--json"], env).stdout)
    nvitop = run_here([sys.executable, "-m", "nvitop", "--once", "--no-unicode"], env).stdout
    nvitop = " ".join(nvitop.replace("|", " ").split())

    assert "Driver Version: 550.54.15 CUDA Driver Version: 12.4" in nvitop
    rows = zip(gpustat["gpus"], gpu_rows(shown), process_rows(shown), strict=True)
    for theirs, ours, process in rows:
        assert f"{theirs['name']}  Driver {gpustat['driver_version']}  CUDA 12.4" in shown
        assert column([ours], "index", "util", "memory", "power", "temp", "fan")[0] == (
            str(theirs["index"]),
            f"{theirs['utilization.gpu']}%",
            f"{theirs['memory.used']}/{theirs['memory.total']}",
            f"{theirs['power.draw']}/{theirs['enforced.power.limit']}",
            f"{theirs['temperature.gpu']}C",
            "n/a" if theirs["fan.speed"] is None else f"{theirs['fan.speed']}%",
        )
        (listed,) = theirs["processes"]
        assert column([process], "pid", "user", "memory")[0] == (
            str(listed["pid"]),
            listed["username"],
            str(listed["gpu_memory_usage"]),
        )
        assert process["command"].startswith(" ".join(listed["full_command"][:3]))
        watts = ours["power"].replace("/", "W / ")
        assert f"{ours['fan'].upper()} {ours['temp']} {ours['perf']} {watts}W" in nvitop
        assert re.search(rf"{worker} C {process['user']} \S+ {process['util'][:-1]} ", nvitop)
    assert column(gpu_rows(shown), "util") == ["37%", "81%"]


def test_a_pipe_gets_one_whole_frame_with_commands_escaped(standin, worker):
    machine, env = standin([A100()])
    machine.load(0, 50, 100, pid=worker)
    done = once(env)
    assert (done.returncode, done.stderr, "\x1b" in done.stdout) == (0, "", False)
    escaped = r"sh -c read _ \x1b[2J\x1b]0;owned\x07 [bold]a\nb[/bold] 训练 " + ODD_WORDS[-1]
    assert column(process_rows(done.stdout), "command") == [escaped]


def test_what_a_gpu_cannot_report_is_shown_as_such(standin, worker):
    machine, env = standin([A100(slices=["3g.40gb"]), H100(slices=["1g.10gb"] * 2), A100()])
    for device in (machine.gpus[0].slices[0], machine.gpus[1].slices[1]):
        machine.load(device, 60, 2000, pid=worker, start=time.monotonic() - 20)
    for call in ("GetPowerUsage", "GetTemperature", "GetComputeRunningProcesses"):
        machine.fail(f"nvmlDevice{call}", device=2)
    machine.override("nvmlDeviceGetPerformanceState", 32, device=2)
    shown = once(env).stdout
    rows = gpu_rows(shown)
    assert column(rows, "index", "util", "power") == [
        ("0", "n/a", "n/a"),
        ("1.1", "0%", "n/a"),
        ("1.2", "60%", "n/a"),
        ("2", "0%", "n/a"),
    ]
    assert (rows[0]["memory"], rows[3]["temp"], rows[3]["perf"]) == ("2000/40192", "n/a", "n/a")
    assert column(process_rows(shown), "util") == ["n/a", "n/a"]
    assert "Busy time not measured: the driver reports none for a slice" in shown
    assert "(this GPU does not list its processes)" in shown


def test_sm_and_tensor_activity_are_those_of_the_gpu(standin, worker):
    machine, env = standin([H100(), A100()])
    shares = {"sm_share": 0.1, "tensor_share": 0.05}
    machine.load(0, 100, 900, pid=worker, start=time.monotonic() - 20, **shares)
    rows = gpu_rows(once(env).stdout)
    assert column(rows, "util", "sm", "tensor") == [("100%", "10%", "5%"), ("0%", "n/a", "n/a")]


def test_an_old_driver(standin, worker):
    machine, env = standin([K80()], driver="470.256.02", cuda="11.4", without=DRIVER_470_LACKS)
    machine.load(0, 70, 900, pid=worker, start=time.monotonic() - 20)
    shown = once(env).stdout
    assert "Tesla K80  Driver 470.256.02  CUDA 11.4" in shown
    assert column(gpu_rows(shown), "util", "memory") == [("70%", "900/11441")]


def test_no_driver_is_one_line(standin):
    machine, env = standin()
    machine.fail_init()
    done = once(env)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.endswith("no GPU to watch: the NVIDIA driver is not loaded\n")


@pytest.mark.parametrize("words", ["-n 0", "-n nan", "-n 1e9", "-n x", "abc", "1 --demo", "1 2"])
def test_wrong_usage(words):
    done = once(None, *words.split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_the_demo_needs_no_gpu():
    shown = once(None, "--demo", "--once").stdout
    assert "(simulated)" in shown
    assert "Verdict:" in shown
    assert column(gpu_rows(shown), "mean")[2:] == ["0%", "0%"]
    assert len(process_rows(shown)) == 2


def test_an_agent_that_hears_nothing_ends_even_while_nvml_hangs(standin):
    machine, env = standin()
    machine.hang()
    command = [*agent_command(0, None, False), "--patience-s=1"]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE) as agent:
        assert agent.wait(120) == 0


def test_the_view_follows_the_gpus(workstation):
    machine, terminal = workstation(2)
    terminal.start(f"{COMMAND} -n 0.2")
    terminal.wait_for(lambda screen: column(gpu_rows(screen), "util") == ["10%", "11%"])
    machine.load(0, 80)
    machine.lose(1)
    screen = terminal.wait_for(lambda screen: column(gpu_rows(screen), "util") == ["90%", "lost"])
    assert "Busy time, mean of all GPUs" in screen
    assert "Memory held, on the fullest GPU" in screen
    hang = machine.hang()
    terminal.wait_for("No answer from")
    assert "90%" not in column(gpu_rows(terminal.screen()), "util")
    hang.stop()
    terminal.wait_for(lambda screen: column(gpu_rows(screen), "util") == ["90%", "lost"])


def test_many_gpus_scroll_and_follow_a_resize(workstation):
    _, terminal = workstation(16)
    terminal.start(f"COLUMNS=80 LINES=24 {COMMAND} -n 60")
    screen = terminal.wait_for("lines 1-22 of 36")
    assert (len(gpu_rows(screen)), len(process_rows(screen))) == (16, 2)
    terminal.press(*["Down"] * 5)
    screen = terminal.wait_for("lines 6-27 of 36")
    assert screen.splitlines()[1].startswith("GPU ")
    terminal.press("NPage")
    assert len(process_rows(terminal.wait_for("lines 15-36 of 36"))) == 16
    terminal.press("Home")
    terminal.wait_for("lines 1-22 of 36")
    terminal.resize(132, 50)
    screen = terminal.wait_for(lambda screen: len(process_rows(screen)) == 16)
    assert len(gpu_rows(screen)[0]["history"]) > 30
    terminal.resize(20, 5)
    terminal.wait_for(lambda screen: screen.splitlines()[-1].startswith("q quits"))


@pytest.mark.parametrize(
    ("variable", "colored", "is_ascii"),
    [("", True, False), ("NO_COLOR=1", False, False), ("LC_ALL=C", True, True)],
)
def test_colour_and_characters_follow_the_environment(workstation, variable, colored, is_ascii):
    _, terminal = workstation(8)
    terminal.start(f"{variable} {COMMAND}")
    screen = terminal.wait_for(lambda screen: len(process_rows(screen)) == 8)
    assert len(gpu_rows(screen)) == 8
    assert screen.isascii() == is_ascii
    assert bool(re.search(r"\x1b\[[0-9;]*3[0-8]m", terminal.screen(colors=True))) == colored
    assert terminal.tmux("display", "-p", "#{pane_title}") != "owned\n"


@pytest.mark.parametrize(
    ("way", "exit_code"),
    [("q", 0), ("C-c", 130), ("C-\\", 131), (signal.SIGTERM, 143), (signal.SIGHUP, 129)],
)
def test_every_way_out_restores_the_terminal(workstation, way, exit_code):
    machine, terminal = workstation(1)
    terminal.start(COMMAND)
    terminal.wait_for(gpu_rows)
    terminal.press(way) if isinstance(way, str) else os.kill(terminal.child_pid(), way)
    assert terminal.wait_restored(exit_code).strip("$ \n") == f"exit {exit_code} intact"
    wait_for(lambda: not machine.in_use())


def test_ctrl_z_gives_the_terminal_back_until_fg(workstation):
    _, terminal = workstation(1)
    terminal.type(COMMAND)
    terminal.wait_for(gpu_rows)
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert terminal.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
    terminal.start("fg")
    terminal.wait_for(gpu_rows)
    terminal.press("q")
    terminal.wait_restored(0)


def test_an_error_restores_the_terminal_and_a_closed_one_ends_the_watch(workstation):
    machine, terminal = workstation(1)
    fault = machine.fail_init()
    terminal.start(COMMAND)
    assert "driver is not" in terminal.wait_restored(1).replace("\n", "")
    fault.stop()
    terminal.start(COMMAND)
    terminal.wait_for(gpu_rows)
    status = Path(f"/proc/{terminal.child_pid()}/cwd")
    terminal.tmux("respawn-pane", "-k")
    wait_for(lambda: not status.exists() and not machine.in_use())
