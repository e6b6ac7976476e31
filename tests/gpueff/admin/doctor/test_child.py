import os
import signal
import subprocess
from pathlib import Path

from gpueff.admin.doctor.child import Child
from tests.rigs.lab import wait_for


def has_ended(pid):
    try:
        return ") Z" in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_what_came_before_a_hang_is_kept_and_the_childs_own_children_end():
    def hang():
        yield subprocess.Popen(["sleep", "600"]).pid
        signal.pause()

    with Child(hang, 5) as child:
        (pid,) = child
    assert child.is_late
    wait_for(lambda: has_ended(pid))


def test_a_crash_ends_only_the_child():
    def crash():
        yield "x" * 1_000_000
        os.kill(os.getpid(), signal.SIGKILL)

    with Child(crash, 120) as child:
        assert list(map(len, child)) == [1_000_000]
    assert not child.is_late
