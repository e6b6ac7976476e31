import sys

import pytest

NODE_HOOKS = ("prolog", "epilog", "task-epilog")
JOB = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1", "SLURM_JOB_PARTITION": "cpu"}


def chain(machine, hook, program):
    machine.configure(f'[hooks]\n{hook.replace("-", "_")} = "{program}"')
    machine.setup()


def with_python(machine, python):
    for stub in (machine.prefix / "hooks").iterdir():
        stub.write_text(stub.read_text().replace(sys.executable, str(python)))


@pytest.mark.parametrize("hook", [*NODE_HOOKS, "mailprog"])
def test_arguments_input_output_and_status_pass_through(machine, hook):
    body = 'printf "<%s>" "$@"; read line; echo "$line $SLURM_JOB_ID"; echo oops >&2; exit 42'
    chain(machine, hook, machine.program("my site/hook", body))
    done = machine.hook(hook, "-s", "a  b *", "", input="text\n", **JOB)
    assert (done.returncode, done.stdout, done.stderr) == (42, "<-s><a  b *><>text 7\n", "oops\n")


@pytest.mark.parametrize("hook", ["prolog", "epilog"])
def test_a_pattern_runs_from_z_to_a_and_stops_at_a_failure(machine, hook):
    for name, status in (("10 first", 0), ("20", 3), ("Z", 0), ("a", 0), (".hidden", 9)):
        machine.program(f"d/{name}", f'echo "${{0##*/}}$1"; exit {status}')
    chain(machine, hook, machine.root / "d/*")
    done = machine.hook(hook, "!", **JOB)
    assert (done.returncode, done.stdout.splitlines()) == (3, ["a!", "Z!", "20!"])
    (machine.root / "d/20").unlink()
    done = machine.hook(hook, **JOB)
    assert (done.returncode, done.stdout.splitlines()) == (0, ["a", "Z", "10 first"])


def test_the_sites_program_gets_no_variable_of_ours(machine):
    chain(machine, "prolog", "/usr/bin/env")
    names = {line.partition("=")[0] for line in machine.hook("prolog", **JOB).stdout.splitlines()}
    assert names - {"PWD", "SHLVL", "_"} == set(JOB)


@pytest.mark.parametrize("hook", NODE_HOOKS)
def test_the_sites_program_runs_while_gpueff_is_off_but_not_from_the_plugin(machine, hook):
    chain(machine, hook, machine.program("hook", "echo ran"))
    (machine.prefix / "gpueff.off").touch()
    assert machine.hook(hook, **JOB).stdout == "ran\n"
    assert machine.hook(hook, "--spank", **JOB).stdout == ""


def test_the_plugin_chooses_the_step_that_gets_a_summary(machine):
    machine.setup()
    with_python(machine, machine.program("python", 'shift 8; echo "summary $*"'))
    (machine.prefix / "local/n1/jobs/7").mkdir(parents=True)
    step = {**JOB, "SLURM_STEP_ID": "0"}
    assert machine.hook("task-epilog", **step).stderr == ""
    done = machine.hook("task-epilog", "--spank", "--interactive", **step)
    assert done.stderr == "summary --interactive\n"
    assert machine.hook("task-epilog", "--spank", GPUEFF_QUIET="1", **step).stderr == ""


def test_only_a_job_with_gpus_starts_python(machine):
    machine.configure('[recorder]\nwhole_node_partitions = [\n"whole",\n]')
    machine.setup()
    starts = machine.root / "starts"
    with_python(machine, machine.program("python", f"echo $SLURM_JOB_ID >> {starts}"))
    for hook in NODE_HOOKS:
        assert machine.hook(hook, CUDA_VISIBLE_DEVICES="NoDevFiles", **JOB).returncode == 0
    machine.hook("prolog", **{**JOB, "SLURM_JOB_ID": "8", "SLURM_JOB_GPUS": "0"})
    machine.hook("prolog", **{**JOB, "SLURM_JOB_ID": "9", "SLURM_JOB_PARTITION": "whole"})
    (machine.prefix / "gpueff.off").touch()
    machine.hook("prolog", SLURM_JOB_GPUS="0", **JOB)
    assert starts.read_text().split() == ["8", "9"]


@pytest.mark.parametrize("python", [None, "echo Traceback >&2; exit 1", "exec sleep 600"])
def test_a_missing_broken_or_hanging_python_is_silent_and_fails_nothing(machine, python):
    machine.configure("[hooks]\ndeadline_s = 2")
    machine.setup()
    with_python(machine, machine.program("python", python) if python else "/no/python")
    (machine.prefix / "local/n1/jobs/7").mkdir(parents=True)
    for hook in NODE_HOOKS:
        done = machine.hook(hook, SLURM_JOB_GPUS="0", **JOB)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
