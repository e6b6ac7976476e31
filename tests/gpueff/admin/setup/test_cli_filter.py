"""The filter in each Lua, with options as Slurm's releases spell them."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from gpueff.admin.doctor.cli_filter import check_filter
from gpueff.admin.doctor.host import Host
from gpueff.admin.setup.cli_filter import filter_text, write_filter
from gpueff.settings.load import settings_from
from gpueff.slurm.slurm_conf import SlurmConf
from gpueff.spool.workloads import note_path
from tests.gpueff.advice.sites import SLICE
from tests.rigs.builders import make_gpu
from tests.rigs.submission import HOUR, patient, publish_note, runs_of

# What Slurm 22.05 shows of options that were not given.
UNSET = {"type": "sbatch", "quiet": "0", "nodes": "1-0", "ntasks": "1", "ntasks-per-node": "-2"}
UNSET |= {"cpus-per-task": "0", "cpus-per-gpu": "0"}
A100 = {"gres": "gres:gpu:a100:1"}
pytestmark = pytest.mark.skipif(not shutil.which("lua5.4"), reason="needs Lua")


class Login:
    def __init__(self, root):
        self.root, self.script, self.lua = root, root / "train.sh", "lua5.4"
        self.config = str(root / "gpueff.toml")
        self.settings = settings_from({"paths": {"shared_dir": str(root / 'sh"ared\\ é]]')}})
        os.makedirs(os.path.join(self.settings.paths.shared_dir, "archive"), 0o755)
        self.text = patient(filter_text(self.config, self.settings, "Lab"))

    def has_run(self, *gpus, before=(), **job):
        runs = runs_of(self.script, os.getuid(), *gpus, first=len(before), **job)
        self.note = publish_note(self.settings, [*before, *runs])
        self.note_path = note_path(self.settings, os.getuid(), runs[0].job.workload.key)
        return runs

    def edit_note(self, content):
        with open(self.note_path, "wb") as note:
            note.write(content)

    def submit(self, options=A100, script="train.sh", remember=False, **env):
        if not remember:
            shutil.rmtree(self.root / ".cache", ignore_errors=True)
        options = {**UNSET, "chdir": str(self.root), **options}
        pairs = "".join(f"[{json.dumps(k)}]={json.dumps(v)}," for k, v in options.items())
        call = f"slurm_cli_pre_submit({{{pairs} argv={{{json.dumps(script)}}}}}, 0)"
        program = f"slurm = {{SUCCESS = 0}}\n{self.text}\nos.exit({call})"
        done = subprocess.run(
            [shutil.which(self.lua), "-"],
            input=program,
            cwd=self.root,
            env={"HOME": str(self.root), **env},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stdout) == (0, "")
        return done.stderr


@pytest.fixture
def login(tmp_path):
    return Login(tmp_path)


@pytest.mark.parametrize("lua", ["lua5.1", "lua5.4"])
def test_every_spelling_of_the_old_request_gets_the_note_and_no_other_does(login, lua):
    login.lua = lua
    login.has_run()
    for same in (
        {"gres": "gres/gpu:a100:1", "partition": "gpu", "nodes": "1", "mem": "64G"},
        {"gres": "gres/tmp:10G,gres/gpu", "ntasks-per-node": "4294967294"},
        {"gres": "gres:gpu:A100", "clusters": "lab", "partition": "other,gpu"},
        {"gpus": "a100:1"},
        {"gpus-per-node": "1"},
        {"gpus-per-task": "1", "tres-per-task": "cpu=2,gres/gpu=1"},
        {"tres-per-task": "gres/gpu:a100=1"},
    ):
        assert "gpueff fix train.sh" in login.submit(same), same
    for other in (
        {},
        {"gres": "gres/gpu:0"},
        {"gres": "gres/gpumem:1"},
        {"gres": f"gres/gpu:{SLICE}:1"},
        {"gpus": "2"},
        {"gpus-per-task": "1", "ntasks": "2"},
        A100 | {"nodes": "2"},
        A100 | {"partition": "mig"},
        A100 | {"partition": "gpu,mig"},
        A100 | {"constraint": "80gb"},
        A100 | {"clusters": "far"},
        A100 | {"type": "srun"},
    ):
        assert login.submit(other) == "", other


def test_a_script_is_known_by_any_spelling_of_its_path(login):
    login.has_run()
    for path in (str(login.script), "./a/../train.sh", f"../{login.root.name}//train.sh"):
        assert login.submit(script=path), path
    assert login.submit(script="a/train.sh") == ""
    login.script = login.root / "out" / "moved.sh"  # As sacct has it under --chdir.
    login.has_run()
    there = A100 | {"chdir": str(login.root / "out")}
    assert login.submit(there, str(login.root / "moved.sh"))
    login.script.parent.mkdir()
    login.script.touch()
    assert login.submit(there, str(login.root / "moved.sh")) == ""


def test_where_slurm_tracks_no_types_only_the_advised_one_is_a_change(login):
    login.has_run(gpu_types={}, partition="gpu")
    assert login.submit()
    assert login.submit({"gres": f"gres:gpu:{SLICE}:1"}) == ""


def test_advice_on_cpus_ends_with_more_cpus(login):
    starved = make_gpu(*[(4, 90, 60000), (16, 0, 60000)] * 180)
    login.has_run(starved, cpus=1, cpu_time_s=3590.0)
    assert "--cpus-per-task=4" in login.submit()
    assert login.submit(A100 | {"cpus-per-task": "2"}) == ""


def test_many_short_idle_runs_get_a_note_and_good_runs_none(login):
    login.has_run(make_gpu((540, 0, 0)), count=9)
    assert "no GPU was used" in login.submit()
    login.has_run(make_gpu((HOUR, 95, 70000)))
    assert login.note is None


def test_withdrawn_advice_gets_the_way_back(login):
    light = login.has_run()
    on_slice = make_gpu((60, None, 9000), mem_total_mib=9728)
    moved = {"partition": "mig", "gpu_types": {SLICE: 1}}
    login.has_run(on_slice, before=light, count=1, state="FAILED", **moved)
    said = login.submit({"partition": "mig", "gres": f"gres:gpu:{SLICE}:1"})
    assert "withdrawn" in said
    assert "Go back to --partition=gpu --gres=gpu:a100:1" in said
    assert login.submit() == ""


def test_the_note_returns_after_a_pause_or_in_another_login_once_the_last_has_run(login):
    (*_, last_run) = login.has_run()
    assert login.submit()
    assert login.submit(remember=True) == ""
    stamp = login.root / ".cache/gpueff/notes" / last_run.job.workload.key
    os.utime(stamp, (0, time.time() - 601))
    assert login.submit(remember=True)
    ago = round(time.time()) - 60
    os.utime(stamp, (0, ago))
    login.edit_note(login.note + f"submitted\t{ago}\n".encode())
    assert login.submit(remember=True) == ""  # A loop that waits for its jobs.
    stamp.write_text("another login\n")
    os.utime(stamp, (0, ago))
    assert login.submit(remember=True)
    assert login.submit(remember=True) == ""


def test_old_times_are_deleted_and_no_other_file_is(login):
    login.has_run()
    notes = login.root / ".cache/gpueff/notes"
    notes.mkdir(parents=True)
    ours, other = notes / "0123456789ab", notes / "thesis.txt"
    for path in (ours, other):
        path.touch()
        os.utime(path, (0, 0))
    assert login.submit(remember=True)
    assert (ours.exists(), other.exists()) == (False, True)


def test_a_note_is_text_and_a_bad_one_is_nothing(login):
    login.has_run()
    login.edit_note(login.note + b"line\t%s%1 $(id) \x1b[2J\xc2\x9b\n")
    assert login.submit().endswith("gpueff: %s%1 $(id) ?[2J?\n")
    for change in (b"format\t2\n", b"expires\t5\n", b"expires\tsoon\n", b"pause_s\t$(id)\n"):
        login.edit_note(login.note + change)
        assert login.submit() == ""


def test_it_is_silent_where_gpueff_is_off_or_gone(login):
    login.has_run()
    assert login.submit(GPUEFF_QUIET="0")
    (login.root / "gpueff.off").touch()
    assert login.submit() == ""
    (login.root / "gpueff.off").unlink()
    login.text = login.text.replace(os.path.basename(sys.executable) + '"', 'gone"', 1)
    assert login.submit() == ""


def test_setup_keeps_the_sites_plugins_and_the_clusters_name(machine):
    machine.has_slurm("22.05", "CliFilterPlugins=syslog")
    machine.setup()
    assert "\n#CliFilterPlugins=syslog,lua\n" in machine.output
    config, ours = str(machine.config), machine.prefix / "hooks/cli_filter.lua"
    settings = settings_from({})
    write_filter(config, settings)
    assert ours.read_text() == filter_text(config, settings, "test")
    shutil.copy(ours, machine.slurm_conf.parent)
    (found,) = check_filter(Host(settings, config, SlurmConf(str(machine.slurm_conf))))
    assert (found.level, found.lines) == ("warning", ("CliFilterPlugins=lua",))
