"""The Prolog knows the whole-node partitions without reading TOML."""

import os
import time

from gpueff.admin.setup.stubs import stub_values
from tests.gpueff.admin.setup.test_stubs import JOB, with_python

SETTING = """[recorder]
whole_node_partitions = [
  "first",  # gpu[01-16], and never "cpu"
  'second',
]"""


def started(machine, *partitions):
    starts = machine.root / "starts"
    starts.write_text("")
    for name in partitions:
        machine.hook("prolog", **{**JOB, "SLURM_JOB_PARTITION": name})
    return starts.read_text().split()


def set_up(machine):
    machine.configure(SETTING)
    machine.setup()
    script = f'echo "$SLURM_JOB_PARTITION" >> {machine.root}/starts'
    with_python(machine, machine.program("python", script))


def test_a_comment_with_a_bracket_hides_no_partition(machine):
    set_up(machine)
    assert started(machine, "first", "second", "cpu", "sec", "*", "") == ["first", "second"]
    # Doctor compares these values with the configuration's.
    values = stub_values((machine.prefix / "hooks/prolog").read_text())
    assert values["whole_node_partitions"] == "first,second"


def test_a_partition_added_since_setup_is_recorded(machine):
    set_up(machine)
    config = machine.prefix / "gpueff.toml"
    config.write_text(config.read_text().replace("'second',", "'second', 'third'"))
    os.utime(config, (time.time() + 5,) * 2)
    assert started(machine, "third", "other") == ["third"]


def test_cuda_visible_devices_alone_starts_the_recorder(machine):
    set_up(machine)
    machine.hook("prolog", **{**JOB, "SLURM_JOB_PARTITION": "gpu", "CUDA_VISIBLE_DEVICES": "0"})
    assert (machine.root / "starts").read_text() == "gpu\n"
