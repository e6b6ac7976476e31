import os
import shutil
import signal
import socket
import subprocess

import pytest

from gpueff.base import proc
from tests.rigs.lab import wait_for


@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_a_socket_is_known_by_the_address_and_port_of_both_ends(address):
    if ":" in address and not os.path.exists("/proc/net/tcp6"):
        pytest.skip("this kernel has no IPv6")
    with socket.create_server(("127.0.0.1", 0)) as server:
        peer = server.getsockname()
        with socket.create_connection((address, peer[1])) as client:
            own = "127.0.0.1", client.getsockname()[1]
            assert proc.socket_uid(own, peer) == os.getuid()
            assert proc.socket_uid(own, ("127.0.0.1", 1)) is None
            assert proc.socket_uid(("127.0.0.2", own[1]), peer) is None


def test_a_process_is_described_until_it_ends(tmp_path):
    program = tmp_path / "a) b"
    program.symlink_to(shutil.which("cat"))

    def block():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})

    with subprocess.Popen([program, "-"], stdin=subprocess.PIPE, preexec_fn=block) as child:
        pid = child.pid
        assert wait_for(lambda: proc.command_line(pid)) == f"{program} -"
        assert (proc.name_of(pid), proc.uid_of(pid)) == ("a) b", os.getuid())
        assert list(proc.ancestors(pid))[:1] == [os.getpid()]
        assert pid in proc.pids()
        assert (proc.is_older_than(pid, -1), proc.is_older_than(pid, 3600)) == (True, False)
        child.send_signal(signal.SIGUSR1)
        assert proc.pending_signals(pid) == {signal.SIGUSR1}
        assert proc.is_running(pid)
        child.stdin.close()
        wait_for(lambda: not proc.is_running(pid))
        assert proc.exists(pid)  # As a zombie.
    assert (proc.exists(pid), proc.name_of(pid), proc.uid_of(pid)) == (False, "", None)
    assert (list(proc.ancestors(pid)), proc.job_of(pid)) == ([], None)


def test_the_innermost_mount_counts_wherever_it_is_listed(monkeypatch):
    # After an initrd, the root is listed behind the mounts that were moved into it.
    mounts = "a /x tmpfs rw\nb / ext4 rw\nc /x/y\\040z xfs rw\nd /x/y\\040z nfs rw\n"
    monkeypatch.setattr(proc, "_text", lambda path: mounts)
    kinds = [proc.file_system(path) for path in ("/x", "/x/y z/db", "/xy")]
    assert kinds == ["tmpfs", "nfs", "ext4"]
