"""`gpueff run` as a real process, with the real NVML bindings over the stand-in."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.rigs.lab import wait_for
from tests.rigs.standin import A100, T4

GPUEFF_RUN = [sys.executable, "-m", "gpueff", "run", "--config", os.devnull]
# Says each signal that it gets, and ends at SIGXCPU, which is handed over after those.
LISTENER = """
import os, signal
numbers = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGXCPU}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", flush=True)
while (number := signal.sigwait(numbers)) != signal.SIGXCPU:
    print(number.name, flush=True)
"""


def load(*options, seconds=3):
    return [sys.executable, "-m", "tests.rigs.standin.load", f"--seconds={seconds}", *options]


def gpueff_run(*words, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([*GPUEFF_RUN, *words], env=env, text=True, timeout=60, **options)


def recorded(command, env):
    done = gpueff_run("--json", "--", *command, env=env)
    assert (done.returncode, done.stdout) == (0, "")
    return json.loads(done.stderr)["runs"][0]


def assert_busy(gpu, util_pct):
    """By busy time in a load of 3 s, since a loaded machine starts the load late."""
    busy_s = gpu["util_pct"] / 100 * gpu["covered_s"]
    assert busy_s == pytest.approx(util_pct / 100 * 3, rel=0.3, abs=0.01)


def test_the_report_goes_to_stderr_and_the_rest_is_the_commands(standin):
    _, env = standin([A100()])
    script = 'cat; "$@"; exit 3'
    done = gpueff_run("sh", "-c", script, "-", *load("--mem-mib=4096"), env=env, input="in\n")
    assert (done.returncode, done.stdout) == (3, "in\n")
    assert "The A100 80GB was busy" in done.stderr
    assert "and held at most 4.0 GiB." in " ".join(done.stderr.split())
    assert "State: FAILED" in done.stderr


@pytest.mark.parametrize("by_uuid", [False, True])
def test_only_visible_gpus_are_recorded(standin, by_uuid):
    machine, env = standin([A100(minor=0), T4(minor=1)])
    machine.load(0, util=100, mem_mib=9000, pid=os.getpid())
    env["CUDA_VISIBLE_DEVICES"] = machine.gpus[1].uuid if by_uuid else "1"
    run = recorded(load("--util=40", "--mem-mib=2048"), env)
    (gpu,) = run["gpus"]
    assert (gpu["name"], gpu["mem_peak_mib"], gpu["shared"]) == ("Tesla T4", 2048, False)
    assert (run["state"], run["energy_wh"] > 0) == ("COMPLETED", True)
    assert_busy(gpu, 40)


def test_the_gpu_that_cuda_really_chose_is_followed(standin):
    machine, env = standin([T4(minor=1), A100(minor=0)])
    run = recorded(load(), env | {"CUDA_VISIBLE_DEVICES": "0"})
    assert [gpu["uuid"] for gpu in run["gpus"]] == [machine.gpus[1].uuid]


def test_other_peoples_work_is_no_credit(standin):
    machine, env = standin([A100()])
    machine.load(0, util=60, mem_mib=30000, pid=os.getpid())
    (gpu,) = recorded(load("--util=20", "--mem-mib=1000"), env)["gpus"]
    assert (gpu["mem_peak_mib"], gpu["shared"]) == (1000, True)
    assert_busy(gpu, 20)
    (gpu,) = recorded(["sleep", "3"], env)["gpus"]
    assert (gpu["util_pct"], gpu["mem_peak_mib"]) == (0, 0)


def test_a_gpu_that_only_others_use_is_no_blame(standin):
    machine, env = standin([A100(minor=0), A100(minor=1), A100(minor=2)])
    machine.load(1, util=5, mem_mib=30000, pid=os.getpid())
    assert [gpu["index"] for gpu in recorded(load("--gpu=0"), env)["gpus"]] == [0, 2]


def test_a_worker_that_detaches_itself_is_the_commands(standin):
    _, env = standin([A100()])
    (gpu,) = recorded(["sh", "-c", '(setsid "$@" &) | cat', "-", *load()], env)["gpus"]
    assert not gpu["shared"]
    assert_busy(gpu, 100)


def started_load(pid):
    """A command for which the driver lists another pid."""
    code = f"Machine.open().load(0, 50, 800, pid={pid}, seconds=3); time.sleep(3)"
    return [sys.executable, "-c", f"import time; from tests.rigs.standin import Machine; {code}"]


def test_work_that_a_daemon_may_have_started_for_the_command_is_not_called_idle(standin):
    _, env = standin([A100()])
    run = recorded(started_load(os.getpid()), env)
    assert (run["util_pct"], run["mem_peak_mib"]) == (None, None)
    assert "not the command's children" in run["not_measured"]


def test_in_a_container_the_hosts_pids_do_not_hide_the_work(standin):
    _, env = standin([A100()])
    (gpu,) = recorded(started_load(1 << 22), env)["gpus"]
    assert (gpu["mem_peak_mib"], gpu["shared"]) == (800, False)
    assert_busy(gpu, 50)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda machine, env: machine.fail_init(9), "driver is not loaded"),
        (lambda machine, env: machine.hang(ignore_signals=True), "did not answer"),
        (lambda machine, env: env.update(CUDA_VISIBLE_DEVICES=""), "CUDA_VISIBLE_DEVICES names"),
    ],
    ids=["no driver", "hang", "hidden"],
)
def test_without_a_gpu_the_command_still_runs(standin, fault, reason):
    machine, env = standin([A100()])
    fault(machine, env)
    done = gpueff_run("--", "sh", "-c", "echo out; sleep 1; exit 7", env=env)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (7, "out\n", 1)
    assert reason in done.stderr
    assert recorded(["true"], env)["util_pct"] is None
    wait_for(lambda: not machine.in_use())


def test_a_hang_in_mid_run_keeps_what_was_measured(standin):
    machine, env = standin([A100()])
    machine.count_calls()
    with subprocess.Popen(
        [*GPUEFF_RUN, "--json", "cat"], env=env, stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        wait_for(lambda: machine.calls()["nvmlDeviceGetUtilizationRates"] >= 3)
        machine.hang(ignore_signals=True)
        _, report = process.communicate(timeout=60)
    assert (process.returncode, json.loads(report)["runs"][0]["util_pct"]) == (0, 0)
    wait_for(lambda: not machine.in_use())


def test_a_broken_configuration_does_not_stop_the_command(tmp_path):
    (tmp_path / "broken.toml").write_text("[[[")
    done = gpueff_run("--config", tmp_path / "broken.toml", "echo", "--json")
    assert (done.returncode, done.stdout) == (0, "--json\n")
    assert "using the defaults" in done.stderr


def test_a_failed_report_does_not_change_the_status(standin, tmp_path):
    _, env = standin([A100()])
    done = gpueff_run("--html", tmp_path / "no/such.html", "sh", "-c", "exit 5", env=env)
    assert (done.returncode, "Traceback" in done.stderr) == (5, False)
    assert "cannot finish the report" in done.stderr.splitlines()[-1]
    with open("/dev/full", "w") as full:
        assert gpueff_run("true", env=env, stderr=full).returncode == 0
    closed = subprocess.run(
        ["sh", "-c", '"$@" 2>&-', "-", *GPUEFF_RUN, "echo", "out"], env=env, capture_output=True
    )
    assert (closed.returncode, closed.stdout) == (0, b"out\n")


def test_the_report_can_go_to_a_file(tmp_path):
    done = gpueff_run("--json", "-o", tmp_path / "run.json", "true")
    assert (done.stderr, json.loads((tmp_path / "run.json").read_text())["schema"]) == ("", 1)


def test_commands_that_cannot_start(tmp_path):
    script = tmp_path / "script"
    script.write_text("exit 9\n")
    missing = gpueff_run("--", "no-such-command")
    assert (missing.returncode, missing.stderr) == (
        127,
        "gpueff: no-such-command: command not found\n",
    )
    assert [gpueff_run("--", each).returncode for each in (script, tmp_path, "")] == [126, 126, 127]
    assert gpueff_run("--").returncode == 2
    script.chmod(0o755)
    assert gpueff_run(script).returncode == 9


def test_the_command_inherits_what_it_would_without_us():
    probe = ["sh", "-c", "env; ls /proc/self/fd; exec grep ^SigBlk /proc/self/status"]
    env = {"PATH": os.defpath, "LANG": "C"}
    alone = subprocess.run(probe, env=env, capture_output=True, text=True)
    assert gpueff_run(*probe, env=env).stdout == alone.stdout


@pytest.mark.parametrize("name", ["TERM", "KILL", "INT", "PIPE", "SEGV"])
def test_death_by_a_signal_passes_through(name):
    done = gpueff_run("sh", "-c", f"ulimit -c 0; kill -{name} $$")
    assert done.returncode == -signal.Signals[f"SIG{name}"]
    assert done.stderr.startswith(("gpueff: GPU use not measured", "Name:"))


def heard(send, wrapper=(), **options):
    """The signals that the command gets from one `send(pid)`."""
    with subprocess.Popen(
        [*wrapper, *GPUEFF_RUN, sys.executable, "-c", LISTENER],
        stdout=subprocess.PIPE,
        text=True,
        **options,
    ) as process:
        assert process.stdout.readline() == "ready\n"
        send(process.pid)
        first = process.stdout.readline()
        process.send_signal(signal.SIGXCPU)
        rest = process.stdout.read()
    assert process.returncode == 0
    return (first + rest).split()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP"])
def test_a_signal_reaches_the_command_once(send, name):
    assert heard(lambda pid: send(pid, signal.Signals[name]), start_new_session=True) == [name]


def test_ctrl_c_reaches_the_command_once():
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        assert heard(lambda _: keys.write(b"\x03"), ["setsid", "-c"], stdin=stdin) == ["SIGINT"]


def test_the_recorder_leaves_when_gpueff_is_killed(standin):
    machine, env = standin([A100()])
    with subprocess.Popen([*GPUEFF_RUN, "cat"], env=env, stdin=subprocess.PIPE) as process:
        wait_for(machine.in_use)
        process.kill()
        wait_for(lambda: not machine.in_use())


def test_it_runs_without_matplotlib(tmp_path):
    code = (
        "import sys; sys.modules['matplotlib'] = None; import gpueff.cli.main as m; exit(m.main())"
    )
    command = [sys.executable, "-c", code, "run", "--plot=a.png", "sh", "-c", "echo ran; exit 3"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (3, "ran\n")
    assert done.stderr.count("needs matplotlib") == 1


def test_it_runs_and_reports_where_no_output_can_be_written(standin, tmp_path):
    options = ("-o", tmp_path / "no/report", "--html", tmp_path / "no/a.html")
    command = ("--plot", tmp_path / "a.svg", "sh", "-c", "sleep 2; echo ran; exit 3")
    done = gpueff_run(*options, *command, env=standin().env)
    assert (done.returncode, done.stdout) == (3, "ran\n")
    assert "GPU Efficiency" in done.stderr
    assert done.stderr.count("No such file or directory") == 2
    assert (tmp_path / "a.svg").exists()


def test_in_a_job_only_its_own_card_stays_open(standin):
    machine, env = standin([A100(minor=0), A100(minor=1), A100(minor=2)])
    env |= {"SLURM_JOB_GPUS": "1", "CUDA_VISIBLE_DEVICES": machine.gpus[1].uuid}
    command = [*GPUEFF_RUN, "sh", "-c", "echo started; cat"]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        wait_for(lambda: machine.open_cards() == [1])
