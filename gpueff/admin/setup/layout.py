"""Writes the stubs."""

import os
import stat

from gpueff.admin.setup.stubs import hook_path, hooks_dir, stub_text
from gpueff.base.files import write_atomically
from gpueff.settings.load import Settings
from gpueff.slurm.slurm_conf import HOOKS, script_text


def stale_stubs(config: str, settings: Settings) -> dict[str, str]:
    """The path and the right text of each stub that is missing or differs."""
    texts = {hook_path(config, name): stub_text(name, config, settings) for name in HOOKS}
    return {path: text for path, text in texts.items() if is_stale(path, text, 0o755)}


def is_stale(path: str, text: str, mode: int) -> bool:
    return script_text(path) != text or stat.S_IMODE(os.stat(path).st_mode) != mode


def write_stubs(config: str, settings: Settings) -> None:
    """Writes those that differ, by rename: a running hook reads the old text to its end."""
    os.makedirs(hooks_dir(config), exist_ok=True)
    for path, text in stale_stubs(config, settings).items():
        write_atomically(path, text.encode(), 0o755)
