"""Runs gpu-load from this directory or any copy of it: `python3 DIRECTORY --util 10`."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    package = Path(__file__).resolve().parent
    sys.path.insert(0, str(package.parent))
    importlib.import_module(f"{package.name}.load").main()
