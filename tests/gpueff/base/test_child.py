import os

import pytest

from gpueff.base.child import fork, in_child
from gpueff.settings.load import ConfigError, load_settings


def test_a_child_hands_back_a_result_larger_than_a_pipe():
    pid, text = in_child(lambda: (os.getpid(), "x" * 1_000_000))
    assert (len(text), os.path.exists(f"/proc/{pid}")) == (1_000_000, False)


def test_a_child_hands_back_its_error(tmp_path):
    with pytest.raises(ConfigError, match="cannot read the configuration"):
        in_child(lambda: load_settings(str(tmp_path / "absent.toml")))
    with pytest.raises(ChildProcessError):
        in_child(lambda: os._exit(1))


def test_a_child_does_not_hold_its_parents_lock(tmp_path):
    with open(tmp_path / "lock", "w") as lock:
        assert in_child(lambda: os.readlink(f"/proc/self/fd/{lock.fileno()}")) == os.devnull


def test_a_forked_child_keeps_only_the_descriptors_named_and_never_returns():
    kept, dropped = os.pipe(), os.pipe()

    def work():
        for _, write_end in (kept, dropped):
            os.write(write_end, b"!")
        raise KeyboardInterrupt

    assert os.waitpid(fork(work, keep={kept[1]}), 0)[1] == 0
    for (read_end, write_end), expected in ((kept, b"!"), (dropped, b"")):
        os.close(write_end)
        with open(read_end, "rb") as stream:
            assert stream.read() == expected
