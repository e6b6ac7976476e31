"""A shell in tmux, on a socket of its own, for testing what a terminal shows."""

import shutil
import subprocess
import uuid

import pytest

from tests.rigs.lab import LabError, wait_for


def run_here(command, env=None):
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True)


class Terminal:
    """`run` takes an argument list, and may run it in a lab."""

    def __init__(self, run=run_here):
        if shutil.which("tmux") is None:
            pytest.skip("tmux is not installed")
        self._run, self._socket = run, f"gpueff-test-{uuid.uuid4().hex[:12]}"
        shell = "env -u LC_ALL -u NO_COLOR LANG=C.UTF-8 'PS1=$ ' HISTFILE= bash --norc"
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, shell)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")

    def tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-L", self._socket, *map(str, words)]
        return self._run(command).stdout

    def start(self, command):
        """Its exit code follows on the screen, and "intact" if the tty's modes are as before."""
        check = 'echo "exit $?" $([ "$(stty -g)" = "$modes" ] && echo intact)'
        self.type(f"modes=$(stty -g); clear; {command}; {check}")

    def type(self, line):
        self.tmux("send-keys", "-l", line)
        self.press("Enter")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def screen(self, colors=False):
        return self.tmux("capture-pane", "-p", *["-e"] * colors)

    def wait_for(self, wanted):
        """Returns the screen once it holds this text, or satisfies this function."""
        fits = wanted if callable(wanted) else lambda screen: wanted in screen
        try:
            return wait_for(lambda: fits(screen := self.screen()) and screen)
        except LabError:
            raise AssertionError(f"the screen never showed {wanted!r}:\n{self.screen()}") from None

    def wait_restored(self, exit_code):
        screen = self.wait_for(f"exit {exit_code} intact")
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
        return screen

    def child_pid(self):
        """Of the command that the shell is running."""
        shell = self.tmux("display", "-p", "#{pane_pid}").strip()
        return int(self._run(["pgrep", "-P", shell]).stdout)
