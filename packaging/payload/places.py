"""Where things lie in a package, and how Python code gets there."""

import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
HOME = "usr/lib/gpueff"
SITE_PACKAGES = f"{HOME}/lib/python3/site-packages"


def pip_install(target: Path, *words: str) -> None:
    """Leaves out what is compiled, since one package serves every Python and processor."""
    options = ["--quiet", "--no-deps", "--no-compile", "--root-user-action=ignore"]
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "install", *options]
    subprocess.run([*pip, "--target", str(target), *words], check=True)
    for name in ("bin", "etc", "share"):  # The libraries' own commands and their files.
        shutil.rmtree(target / name, ignore_errors=True)
    for pattern in ("*.so", "*.c", "direct_url.json"):
        for path in target.rglob(pattern):
            path.unlink()
