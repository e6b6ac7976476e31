"""The shipper's process, as a recorder starts it for a running job's record."""

import os
import stat
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gpueff.base.files import FileLock
from gpueff.base.launch import hook_command
from gpueff.model.codec import encode
from gpueff.model.record import NodeRecord
from gpueff.settings.load import PREFIX_MARKER
from gpueff.spool.local import NodeDirectory
from gpueff.spool.names import ARCHIVE, INBOX, INVENTORY, LIVE, inbox_name, live_path, retired_name

RECORD = NodeRecord("lab", 7, "n1", 1234, 1000.0)
SETTINGS = "[paths]\nshared_dir = '{}'\n[shipper]\nretry_s = 0\n[service]\naccount = ''"


class Rig:
    def __init__(self, home):
        self.home, self.config = home, home / "gpueff.toml"
        (home / PREFIX_MARKER).touch()
        self.shared = self.share("a $shared; dir")
        (self.shared / INVENTORY).write_text("{}")
        self.node = NodeDirectory(str(home / "local"), "n1")
        self.node.create()
        Path(self.node.live_path(7)).write_bytes(encode(RECORD))

    def share(self, name):
        self.config.write_text(SETTINGS.format(name))
        for folder in (INBOX, LIVE, ARCHIVE):
            (self.home / name / folder).mkdir(0o711, parents=True)
        return self.home / name

    def send(self):
        command = hook_command("shipper", str(self.config), self.node.local_dir, "n1")
        subprocess.run(command, check=True)


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.mark.parametrize(("archive_mode", "others_read"), [(0o711, False), (0o715, True)])
def test_the_record_goes_out_and_the_inventory_comes_back(rig, archive_mode, others_read):
    (rig.shared / ARCHIVE).chmod(archive_mode)
    rig.send()
    live = rig.shared / live_path(RECORD)
    assert live.read_bytes() == encode(RECORD)
    assert bool(live.stat().st_mode & stat.S_IROTH) == others_read
    assert Path(rig.node.cached_inventory).read_text() == "{}"
    assert rig.node.waiting() == []


def test_a_requeued_run_does_not_overwrite_what_a_rebooted_node_left(rig):
    earlier = replace(RECORD, start=RECORD.start + 20, elapsed_s=12)  # The clock was ahead.
    (rig.shared / live_path(RECORD)).write_bytes(encode(earlier))
    rig.send()
    assert (rig.shared / INBOX / retired_name(earlier)).read_bytes() == encode(earlier)
    assert (rig.shared / live_path(RECORD)).read_bytes() == encode(RECORD)


def test_a_later_copy_of_the_same_run_replaces_the_earlier(rig):
    (rig.shared / live_path(RECORD)).write_bytes(encode(replace(RECORD, elapsed_s=12)))
    rig.send()
    assert os.listdir(rig.shared / INBOX) == []
    assert (rig.shared / live_path(RECORD)).read_bytes() == encode(RECORD)


def test_an_earlier_runs_late_record_leaves_the_present_runs(rig):
    present, final = replace(RECORD, start=2000.0, restarts=1), replace(RECORD, ended_by="epilog")
    Path(rig.node.live_path(7)).write_bytes(encode(present))
    Path(rig.node.outbox, "7.1.json").write_bytes(encode(final))
    rig.send()
    assert os.listdir(rig.shared / INBOX) == [inbox_name(final)]
    assert (rig.shared / live_path(RECORD)).read_bytes() == encode(present)


def test_a_live_record_of_a_newer_format_is_not_overwritten(rig):
    (rig.shared / live_path(RECORD)).write_bytes(b'{"format": 99}')
    rig.send()
    found = {path.read_bytes() for path in (rig.shared / LIVE).iterdir()}
    assert found == {b'{"format": 99}', encode(RECORD)}


def test_a_final_record_that_came_meanwhile_is_shipped_and_stays_on_top(rig):
    final = replace(RECORD, ended_by="epilog")
    Path(rig.node.outbox, "7.1.json").write_bytes(encode(final))
    rig.send()
    assert (rig.shared / INBOX / inbox_name(final)).read_bytes() == encode(final)
    assert (rig.shared / live_path(final)).read_bytes() == encode(final)


def test_a_configuration_changed_in_mid_job_is_followed(rig):
    moved = rig.share("moved")
    rig.send()
    assert (moved / live_path(RECORD)).exists()
    assert not (rig.shared / live_path(RECORD)).exists()


def test_a_missing_mount_is_left_empty_and_the_record_kept(rig):
    (rig.shared / INBOX).rmdir()
    rig.send()
    assert "is missing; mount it" in Path(rig.node.log_path).read_text()
    assert (os.listdir(rig.shared / LIVE), rig.node.waiting()) == ([], ["live.7.json"])


def test_shippers_do_not_pile_up_behind_one_that_hangs(rig):
    with FileLock(rig.node.outbox_lock):
        rig.send()
    assert rig.node.waiting() == ["live.7.json"]
