"""Shows scenes on the whole terminal, and leaves it as it was on any way out."""

import os
import re
import select
import shutil
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from rich.console import Console, Group, ScreenContext

from gpueff.base.layout import WIDTH, for_stream
from gpueff.reports.live.pace import Pace
from gpueff.reports.live.scene import Scene, Scenes
from gpueff.reports.live.tables import Look
from gpueff.reports.live.view import plain_frame, screenful

_TICK_S = 0.1
_CLEANUP_WAIT_S = 6.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
_KEY = re.compile(r"\x1b[\[O]([0-9;]*[A-Za-z~])|(.)", re.DOTALL)
_ESCAPES = {"A": "k", "B": "j", "5~": "b", "6~": " ", "H": "g", "1~": "g", "F": "G", "4~": "G"}


def show_scenes(shown: Scenes | str, pace: Pace, once: bool) -> int:
    """Shows scenes live, or else one of them or the text, and returns the exit code."""
    ascii_only, ended_by = for_stream("…", sys.stdout).isascii(), 0
    if isinstance(shown, str):
        text = shown
    elif once or not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else WIDTH
        with closing(shown):
            scene = next(scene for scene in shown if scene.ready or scene.report)
        text = scene.report or plain_frame(scene, Look(width, ascii=ascii_only))
    else:
        display = Display(shown, pace, ascii_only)
        last = display.run()
        text, ended_by = last.report if last and last.report else "", display.signal
    if text:
        print(for_stream(text, sys.stdout))
    return 128 + ended_by if ended_by else 0


class Display:
    """Draws scenes that a thread makes, since keys must work while Slurm is slow to answer."""

    def __init__(self, scenes: Scenes, pace: Pace, ascii_only: bool) -> None:
        self._producer = threading.Thread(target=self._produce, args=(scenes,), daemon=True)
        self._scene: Scene | None = None
        self._error: Exception | None = None
        self._pace = pace
        self._ascii = ascii_only
        self._console = Console()
        self._keyboard = [0] if os.isatty(0) else []
        self._scrolled = 0
        self.signal = 0  # The one that ended the view.

    def run(self) -> Scene | None:
        """Shows scenes until they end or the user quits, and returns the last."""
        handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}
        self._producer.start()
        try:
            while self._show() == signal.SIGTSTP:
                self.signal = 0
                os.kill(os.getpid(), signal.SIGSTOP)
        finally:
            self._pace.stopped.set()
            for number, handler in handlers.items():
                signal.signal(number, handler)
            self._producer.join(_CLEANUP_WAIT_S)
        if self._error:
            raise self._error
        return self._scene

    def _produce(self, scenes: Scenes) -> None:
        try:
            with closing(scenes):
                for scene in scenes:
                    self._scene = scene
        except Exception as error:
            self._error = error

    def _note(self, number: int, _frame: object) -> None:
        self.signal = number

    def _show(self) -> int:
        drawn, drawn_as = None, None
        with self._screen() as screen:
            while not self.signal and self._producer.is_alive():
                scene, size = self._scene, os.get_terminal_size(sys.stdout.fileno())
                look = Look(size.columns or 80, size.lines or 24, self._ascii)
                if scene and (scene is not drawn or (look, self._scrolled) != drawn_as):
                    self._console.size = look.width, look.height or 0  # $COLUMNS goes stale.
                    lines, self._scrolled = screenful(scene, look, self._scrolled)
                    screen.update(Group(*lines))
                    drawn, drawn_as = scene, (look, self._scrolled)
                if not self._take_keys(page=max(1, size.lines - 3)):
                    break
        return self.signal

    @contextmanager
    def _screen(self) -> Iterator[ScreenContext]:
        with ExitStack() as stack:
            for keyboard in self._keyboard:
                stack.callback(_restore, keyboard, termios.tcgetattr(keyboard))
                tty.setcbreak(keyboard, termios.TCSANOW)
            yield stack.enter_context(self._console.screen())

    def _take_keys(self, page: int) -> bool:
        """Scrolls by the keys typed within a tick; False if they ask to quit."""
        if not select.select(self._keyboard, [], [], _TICK_S)[0]:
            return True
        typed = os.read(0, 1024).decode(errors="replace")
        keys = [_ESCAPES.get(escape, key) for escape, key in _KEY.findall(typed)]
        steps = {"j": 1, "k": -1, " ": page, "b": -page, "g": -(10**9), "G": 10**9}
        for key in keys:
            self._scrolled = max(0, self._scrolled + steps.get(key, 0))
        return bool(typed) and not {"q", "Q"} & set(keys)


def _restore(keyboard: int, attributes: list[int | list[bytes | int]]) -> None:
    with suppress(termios.error):  # The terminal may be gone.
        termios.tcsetattr(keyboard, termios.TCSAFLUSH, attributes)
